"""Whatever decodes either runs or is refused by name. No assembler has vetted its operands."""

from contextlib import suppress
from random import Random

import llvmlite.binding as llvm
import pytest

from rocjitsu.engine.handlers.general import write_general_handler
from rocjitsu.engine.launch import FaultKind
from rocjitsu.engine.machine import forms
from rocjitsu.ir.function import IrFunction
from rocjitsu.isa.decode import decode
from rocjitsu.isa.encodings import encodings
from rocjitsu.isa.instruction import DecodeError
from rocjitsu.isa.matrix.catalog import CATALOG
from rocjitsu.isa.semantics import DEFINITIONS
from rocjitsu.isa.semantics.dual import in_sequence
from rocjitsu.isa.semantics.mode import USUAL_MODE
from rocjitsu.isa.semantics.wave import Unsupported
from rocjitsu.isa.targets import TARGETS
from support.bench import Bench, Faulted

WORDS_OF_EACH_ENCODING = 40
QUICK_TO_WRITE = set(DEFINITIONS) - {row.name for row in CATALOG}


def random_instructions(target):
    random = Random(target.name)
    for encoding in encodings(target) * WORDS_OF_EACH_ENCODING:
        word = random.getrandbits(160) & random.choice([-1, random.getrandbits(160)])
        with suppress(DecodeError):
            data = ((word & ~encoding.pattern_mask) | encoding.pattern).to_bytes(20, "little")
            yield from (part for part in in_sequence(decode(target, data)) if part.name in QUICK_TO_WRITE)


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_random_instructions_give_sound_handlers(target):
    config, written = forms.WaveConfig(target, target.lanes, USUAL_MODE, fast_paths=True), 0
    for instruction in random_instructions(target):
        form, _ = forms.split(instruction, DEFINITIONS[instruction.name], config)
        with suppress(Unsupported), (function := IrFunction(512)).writing():
            write_general_handler(form)
            llvm.parse_assembly(function.text()).verify()
            written += 1
    assert written > 100


@pytest.mark.parametrize("instruction", ["v_readlane_b32 s4, v0, s1", "v_writelane_b32 v0, 4, s1"])
def test_a_lane_chosen_by_a_vector_register_is_illegal(instruction):
    bench = Bench()
    code = bytearray(bench.code(f"{instruction}\ns_endpgm"))
    code[6] |= 1 << 1  # the top bit of src1
    with pytest.raises(Faulted) as caught:
        bench.run(bytes(code))
    assert caught.value.fault.kind is FaultKind.ILLEGAL_INSTRUCTION
    assert "choose the lane" in caught.value.fault.cause
