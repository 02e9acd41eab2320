"""Waits and hwreg fields are read and written as LLVM's assembler does."""

import pytest

from rocjitsu.isa.decode import decode
from rocjitsu.isa.hwreg import Hwreg, HwregField
from rocjitsu.isa.targets import GFX942, GFX1100, GFX1201
from rocjitsu.isa.waits import wait_counts, wait_immediate
from support.bench import assemble


@pytest.mark.parametrize(
    ("target", "source", "counts"),
    [
        (GFX942, "s_waitcnt vmcnt(37) lgkmcnt(2)", {"vmcnt": 37, "lgkmcnt": 2}),
        (GFX1100, "s_waitcnt expcnt(1) lgkmcnt(40)", {"expcnt": 1, "lgkmcnt": 40}),
        (GFX1201, "s_wait_loadcnt_dscnt 0x305", {"loadcnt": 3, "dscnt": 5}),
        (GFX1201, "s_wait_alu depctr_sa_sdst(0) depctr_va_vdst(3)", {"sa_sdst": 0, "va_vdst": 3}),
    ],
)
def test_counts(target, source, counts):
    wait = decode(target, assemble(source, target))
    assert counts.items() <= wait_counts(target, wait).items()
    assert wait_immediate(target, wait.name, **counts) == wait.operands["imm"].value


@pytest.mark.parametrize(
    ("target", "source", "counter"),
    [
        (GFX1100, "s_waitcnt_vscnt null, 0x41", "vscnt"),
        (GFX1201, "s_wait_loadcnt 0x41", "loadcnt"),
        (GFX1201, "s_wait_storecnt 0x41", "storecnt"),
    ],
)
def test_only_six_bits_are_a_count_of_loads_or_stores(target, source, counter):
    assert wait_counts(target, decode(target, assemble(source, target))) == {counter: 1}


def test_a_hwreg_field():
    instruction = decode(GFX942, assemble("s_getreg_b32 s0, hwreg(HW_REG_MODE, 28, 8)", GFX942))
    field = HwregField.decode(instruction.operands["imm"].value)
    assert field == (Hwreg.MODE, 28, 8)
    assert field.immediate == instruction.operands["imm"].value
    assert field.written(0x1234_5678, 0xAB) == 0xB234_5678
