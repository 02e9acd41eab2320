"""Other people's code is clean, and LLVM is the judge of which waits matter."""

import re
from pathlib import Path

import pytest

from rocjitsu.checks.hazards.lint import lint, parts
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.flow import ControlFlowGraph
from rocjitsu.isa.targets import TARGETS
from support.clang import TO_CODE_OBJECT
from support.running import container, execute

WAITS_FOR_LOADS = {"s_waitcnt", "s_wait_loadcnt", "s_wait_dscnt", "s_wait_kmcnt", "s_wait_loadcnt_dscnt"}
NOP = bytes.fromhex("000080bf")


def compiled(arch, level, path):
    execute(
        *TO_CODE_OBJECT, f"--offload-arch={arch}", level, Path(__file__).with_name("compiled.hip"), "-o", path
    )
    return path.read_bytes()


def is_clean(data):
    code = CodeObject(data)
    results = [result for part in parts(code, lambda name: True) for result in lint(code, part)]
    return results and not any(result.findings or result.gaps for result in results)


@pytest.mark.parametrize("arch", TARGETS)
def test_compiled_code_is_clean_and_needs_its_waits(arch, tmp_path):
    assert is_clean(compiled(arch, "-O0", tmp_path / "code"))
    data = compiled(arch, "-O3", tmp_path / "code")
    assert is_clean(data)

    flow = ControlFlowGraph(code := CodeObject(data))
    (text,) = [section.header for section in code.elf.sections if section.name == ".text"]
    # A function's waits are also for callers that are not there, so only the kernel's are taken out.
    steps = [step for block in flow.reachable("gather", calls=False) for step in block.ops]
    waits = [step for step in steps if step.instruction.name in WAITS_FOR_LOADS]
    places = [step.pc - text.address + text.offset for step in waits]
    needless = [place for place in places if is_clean(data[:place] + NOP + data[place + len(NOP) :])]
    assert len(places) >= 6 and needless == []


def test_hand_scheduled_kernels_are_clean():
    script = "rocjitsu lint /usr/lib/*/rocblas/*/library/TensileLibrary_Type_CC_*_Ailk_BjlkC_*_gfx90a.co"
    run = execute(*container(), "sh", "-c", script)
    assert re.fullmatch(r"rocjitsu: 0 hazards in \d\d+ kernels\n", run.stderr)
