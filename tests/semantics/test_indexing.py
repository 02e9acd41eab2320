"""After `s_set_gpr_idx_on`, a vector instruction acts as if it named registers further on."""

import numpy as np
import pytest

from rocjitsu.isa.encode import encode
from rocjitsu.isa.instruction import Instruction, Kind, Operand, Register
from rocjitsu.isa.semantics import DEFINITIONS
from rocjitsu.isa.units import VECTOR_ALU
from semantics.float_programs import holds
from semantics.machines import CDNA, forms, on_each, random_registers
from support.cases import IS_THOROUGH

INDEX = 6
PLACES = {"src0": 0, "src1": 8, "src2": 16, "dst": 56, "src3": 50, "src4": 51}
CHOSEN_BY = {"src0": 1, "src1": 2, "src2": 4, "dst": 8}
# Their fields could hold a vector register, but the manuals allow none.
SCALARS = {("v_readlane_b32", "src1"), ("v_writelane_b32", "src0"), ("v_writelane_b32", "src1")}


def names_vectors(opcode):
    has_agprs = opcode.name.startswith("v_accvgpr")
    return not has_agprs and any(holds(slot, Operand(Kind.VGPR, 0, slot.dwords)) for slot in opcode.operands)


def vector_opcodes(target, lanes):
    """All opcodes of one emitting function find their registers alike, so one of them stands for the rest."""
    found = {}
    for name, (opcode, *_) in forms(target, lanes).items():
        if name in DEFINITIONS and opcode.encoding in VECTOR_ALU and names_vectors(opcode):
            found.setdefault(name if IS_THOROUGH else DEFINITIONS[name].emit.func, opcode)
    return {opcode.name: opcode for opcode in found.values()}


def operand(opcode, slot, moved):
    first = PLACES.get(slot.role, 8)
    if moved & CHOSEN_BY.get(slot.role, 0):
        first += INDEX
    options = [
        Operand(Kind.VGPR, first, slot.dwords),
        Operand(Kind.SGPR, Register.VCC, slot.dwords),
        Operand(Kind.LITERAL, 0x4049_3E00, slot.dwords),
    ]
    is_scalar = (opcode.name, slot.role) in SCALARS
    return next(each for each in options[is_scalar:] if holds(slot, each))


@pytest.mark.thorough
@on_each(vector_opcodes, *CDNA)
def test_indexed_operands(bench, case):
    def code(moved):
        operands = {slot.role: operand(case, slot, moved) for slot in case.operands}
        return encode(bench.target, Instruction(case.name, case.encoding, 0, operands, {}))

    before = random_registers(bench)
    for choice in (0b1001, 0b0110):
        on, off = bench.code(f"s_set_gpr_idx_on {INDEX}, {choice}"), bench.code("s_set_gpr_idx_off")
        indexed, direct = (bench.run_waves(each, before) for each in (on + code(0) + off, code(choice)))
        for found, expected in zip(indexed, direct, strict=True):
            np.testing.assert_array_equal(found, expected)
