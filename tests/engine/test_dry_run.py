"""A dry run changes nothing, whatever its instruction would do. Its code shows that without being run."""

import re
from contextlib import suppress

import pytest

from isa.samples import samples
from rocjitsu.engine.handlers.general import write_general_handler
from rocjitsu.engine.instrumentation import CallbackFrame, DryRun
from rocjitsu.engine.machine.forms import WaveConfig, split
from rocjitsu.ir.function import IrFunction
from rocjitsu.isa.decode import decode
from rocjitsu.isa.instruction import DecodeError
from rocjitsu.isa.opcodes import opcodes
from rocjitsu.isa.semantics import DEFINITIONS
from rocjitsu.isa.semantics.mode import USUAL_MODE
from rocjitsu.isa.semantics.wave import Unsupported
from rocjitsu.isa.targets import GFX942, GFX1250
from support.bench import assemble
from support.sampling import body_of


def effects_of(emit):
    """The lines of some code that write outside its own stack, call anything but an intrinsic, or return."""
    function = IrFunction(512)
    with function.writing():
        emit()
    on_stack, effects = set(), []
    for line in function.text().splitlines():
        if pointer := re.match(r"(%\w+) = (?:alloca|getelementptr i8, ptr (%\w+))", line):
            if pointer[2] is None or pointer[2] in on_stack:
                on_stack.add(pointer[1])
        elif store := re.match(r"store .*, ptr (%\w+)", line):
            if store[1] not in on_stack:
                effects.append(line)
        elif re.search(r'atomicrmw|cmpxchg|masked\.store|@"\(|call \w+ i32 %|^ret i32', line):
            effects.append(line)
    return effects


def form_of(target, code):
    instruction = decode(target, code)
    config = WaveConfig(target, target.lanes, USUAL_MODE, fast_paths=True)
    return split(instruction, DEFINITIONS[instruction.name], config)[0]


def effects_of_a_dry_run(form):
    return effects_of(lambda: DryRun(form, CallbackFrame.parameters()).observe_accesses(lambda access: None))


@pytest.mark.parametrize(
    ("target", "source"),
    [
        (GFX942, "v_mfma_f32_16x16x4_f32 v[0:3], v4, v5, v[0:3]"),
        (GFX942, "s_sendmsg sendmsg(MSG_INTERRUPT)"),
        (GFX942, "s_setreg_b32 hwreg(HW_REG_MODE, 0, 4), s0"),
        (GFX942, "ds_gws_barrier v0 gds"),
        (GFX942, "global_atomic_add v1, v2, s[8:9]"),
        (GFX942, "s_trap 2"),
        (GFX1250, "s_barrier_signal -1"),
        (GFX1250, "s_barrier_wait -1"),
        (GFX1250, "s_barrier_join 1"),
        (GFX1250, "s_barrier_leave"),
    ],
)
def test_each_kind_of_effect_is_in_the_handler_but_not_in_the_dry_run(target, source):
    form = form_of(target, assemble(source, target))
    assert effects_of(lambda: write_general_handler(form))
    assert not effects_of_a_dry_run(form)


@pytest.mark.parametrize("target", [GFX942, GFX1250], ids=str)
def test_no_definition_has_an_effect_in_a_dry_run(target):
    covered = set()
    for opcode in opcodes(target):
        if opcode.name in DEFINITIONS and body_of(opcode.name) not in covered:
            with suppress(Unsupported, DecodeError):
                form = form_of(target, samples(target, target.lanes, opcode, 1)[0].data)
                assert not effects_of_a_dry_run(form), opcode.name
                covered.add(body_of(opcode.name))
    assert len(covered) > 100
