"""Source lines, held to LLVM's reading of the same debug information."""

import functools
import random
import subprocess
from pathlib import Path

import pytest

from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.lines import LineTable
from support.clang import TO_CODE_OBJECT

SOURCE = Path(__file__).parents[1] / "direct" / "kernels.hip"


@functools.cache
def compiled(*flags):
    command = [*TO_CODE_OBJECT, "-O2", "--offload-arch=gfx942", *flags, SOURCE, "-o", "-"]
    return subprocess.run(command, check=True, capture_output=True).stdout


def pcs_of(code):
    functions = [function for function in CodeObject(code).functions() if function.name]
    return [each.address + offset for each in functions for offset in range(0, len(each.code), 4)]


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_lines_are_llvms(version, tmp_path):
    code = compiled(version)
    (tmp_path / "code").write_bytes(code)
    command = ["llvm-addr2line-22", "--basenames", "-e", tmp_path / "code", *map(hex, pcs_of(code))]
    expected = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    table = LineTable(code)
    pairs = [(pc, line.split()[0]) for pc, line in zip(pcs_of(code), expected, strict=True)]
    known = [(pc, line) for pc, line in pairs if not line.endswith(":0")]
    assert len(known) > 50
    assert [(pc, Path(table.at(pc)).name) for pc, _ in known] == known


def test_there_are_none_without_debug_information_or_outside_the_code():
    assert {LineTable(compiled()).at(pc) for pc in pcs_of(compiled())} == {None}
    assert {LineTable(compiled("-gdwarf-5")).at(pc) for pc in (0, 1 << 40)} == {None}


def test_damaged_debug_information_gives_a_line_or_none():
    code, chance = compiled("-gdwarf-5"), random.Random(0)
    sections = [each.header for each in CodeObject(code).elf.sections if each.name.startswith(".debug")]
    answers = set()
    for header in sections * 10:
        damaged = bytearray(code)
        damaged[header.offset + chance.randrange(header.size)] = chance.randrange(256)
        table, pc = LineTable(bytes(damaged)), pcs_of(code)[0]
        answers.add(type(table.at(pc)))
        assert table.at(pc) == next((frame.source for frame in table.frames_at(pc)), None)
    assert answers == {str, type(None)}
