"""Seeded random programs of floating-point instructions, and registers full of awkward numbers."""

import contextlib
import re
from random import Random

import numpy as np

from rocjitsu.isa.encode import encode
from rocjitsu.isa.instruction import EncodeError, Instruction, Kind, Operand, Register
from rocjitsu.isa.matrix.catalog import MATRIX_NAMES
from rocjitsu.isa.printer import assembly
from rocjitsu.isa.semantics import DEFINITIONS
from rocjitsu.isa.units import SCALAR, VECTOR_ALU
from semantics.machines import forms, some_lanes
from semantics.numbers import BF16, F16, F32, F64
from support.bench import SGPRS, VGPRS, Faulted, Registers, finish

_FIRST_RESULT = {Kind.VGPR: 32, Kind.SGPR: 16}  # the registers below hold the inputs
_ENDS = {Kind.VGPR: VGPRS, Kind.SGPR: SGPRS}
_INLINE = [128, 129, 193, 240, 242, 243, 244, 245]  # 0, 1, -1 (a NaN), 0.5, 1.0, -1.0, 2.0 and -2.0
_LITERALS = [0x7FA0_7D01, 0xFFC1_FE02, 0x7F80_7C00, 0xFFF0_0000, 0x7FF4_0001, 0x8000_8000, 0x3F80_3C00]
_MODIFIERS = {"op_sel": 16, "op_sel_hi": 8, "neg_lo": 8, "neg_hi": 8, "omod": 4}
_ATTEMPTS = 50


def float_opcodes(target, lanes):
    """The rows of each ALU opcode that names a float type."""
    return {
        name: rows
        for name, rows in forms(target, lanes).items()
        if re.search(r"_(b?f16|f32|f64|[bf][fp][468])", name) and rows[0].encoding in (VECTOR_ALU | SCALAR)
        if name in DEFINITIONS and name not in MATRIX_NAMES
    }


def awkward(kind, random, count, share=0.6):
    """Codes of which `share` are NaNs of both kinds, infinities, zeros or denormals."""
    payloads = random.integers(1, 1 << kind.mantissa_bits, count, np.uint64)
    choices = [payloads | np.uint64(kind.infinity)] * 2 + [kind.infinity, 0, payloads]
    special = np.choose(random.integers(0, len(choices), count), [np.uint64(each) for each in choices])
    ordinary = payloads + np.uint64(kind.encode(1))
    signs = random.integers(0, 2, count, np.uint64) * np.uint64(kind.sign)
    return (np.where(random.random(count) < share, special, ordinary) | signs).astype(f"u{kind.bits // 8}")


def awkward_registers(bench, seed, shares=(0.6, 0.6, 0.2, 0)):
    """Registers for one wave of each float type with each share of special values."""
    random, waves = np.random.default_rng(seed), [(k, s) for s in shares for k in (F16, BF16, F32, F64)]
    registers = Registers.zeros(len(waves), bench.lanes)
    for wave, (kind, share) in enumerate(waves):
        vectors = awkward(kind, random, VGPRS * bench.lanes * 32 // kind.bits, share)
        registers.v[wave] = vectors.view(np.uint32).reshape(bench.lanes, VGPRS).T
        registers.s[wave] = awkward(kind, random, SGPRS * 32 // kind.bits, share).view(np.uint32)
    registers.vcc[:] = random.integers(0, 1 << bench.lanes, len(waves), np.uint64)
    registers.exec[1::5] = some_lanes(bench)
    return registers


class Program:
    """Random instructions, each with registers of its own for results, and often reading earlier ones."""

    def __init__(self, bench, seed):
        self.bench, self.random = bench, Random(seed)
        self.modes = {name: self.random.random() < 0.5 for name in ("ieee", "dx10_clamp", "fp16_overflow")}
        self.modes["float_mode"] = self.random.choice([0xF0, 0xF0, 0x00, 0x50, 0xA0])
        self.instructions, self._free, self._latest = [], dict(_FIRST_RESULT), {}

    @property
    def code(self):
        return b"".join(encode(self.bench.target, each, self.bench.lanes) for each in self.instructions)

    @property
    def listing(self):
        return "\n".join(assembly(self.bench.target, each) for each in self.instructions)

    def has_room_for(self, opcode):
        widest = max(slot.dwords for slot in opcode.operands)
        return self._free[Kind.VGPR] + widest + 2 <= VGPRS and self._free[Kind.SGPR] + 4 <= SGPRS

    def add(self, opcode):
        """Not every choice of operands and modifiers has an encoding and a meaning, so this tries several."""
        results = {slot.role: self._result(slot) for slot in opcode.operands if slot.role in ("dst", "sdst")}
        for _ in range(_ATTEMPTS):
            operands = {slot.role: results.get(slot.role) or self._source(slot) for slot in opcode.operands}
            instruction = Instruction(opcode.name, opcode.encoding, 0, operands, self._modifiers(opcode))
            with contextlib.suppress(EncodeError, Faulted):
                self._try(instruction)
                break
        else:
            raise AssertionError(f"found no form of {opcode.name} that runs")
        self.instructions.append(instruction)
        self._latest |= {result.kind: result.value for result in results.values()}
        if opcode.name.startswith("v_cmpx"):
            self._keep_and_refill_exec()

    def _try(self, instruction):
        code = encode(self.bench.target, instruction, self.bench.lanes) + self.bench.code("s_endpgm")
        kernel = self.bench.load(code, **self.modes)
        finish(self.bench.start(kernel))

    def _keep_and_refill_exec(self):
        mask = Operand(Kind.SGPR, Register.EXEC, 2)
        for into, source in ((self._take(Kind.SGPR, 2), mask), (mask, Operand(Kind.INLINE, 193, 2))):
            self.instructions.append(Instruction("s_mov_b64", "SOP1", 0, {"dst": into, "src0": source}, {}))

    def _take(self, kind, dwords):
        first = self._free[kind]
        self._free[kind] += dwords + dwords % 2
        return Operand(kind, first, dwords)

    def _result(self, slot):
        kind = Kind.VGPR if holds(slot, Operand(Kind.VGPR, 32, slot.dwords)) else Kind.SGPR
        return self._take(kind, slot.dwords)

    def _source(self, slot):
        random, options = self.random, []
        for kind, weight in ((Kind.VGPR, 3), (Kind.SGPR, 1)):
            fresh = random.randrange(0, max(_FIRST_RESULT[kind] - slot.dwords, 1), 2)
            latest = min(self._latest.get(kind, fresh), _ENDS[kind] - slot.dwords) & ~1
            options += [Operand(kind, first, slot.dwords) for first in (fresh, fresh, latest)] * weight
        options += [Operand(Kind.INLINE, random.choice(_INLINE), slot.dwords)] * 3
        options += [Operand(Kind.LITERAL, random.choice(_LITERALS), slot.dwords)]
        fitting = [each for each in options if holds(slot, each)]
        wide_literal = Operand(Kind.LITERAL64, (random.choice(_LITERALS) << 32) | 1, 2)
        signs = {sign: random.random() < 0.3 for sign in ("neg", "abs") if sign in slot.flags}
        return random.choice(fitting or [wide_literal])._replace(**signs)

    def _modifiers(self, opcode):
        used = {slot.name: slot.used for slot in opcode.form.modifiers}
        chosen = {"op_sel_hi": 7, "clamp": int(self.random.random() < 0.1)}
        chosen |= {
            name: self.random.randrange(n) for name, n in _MODIFIERS.items() if self.random.random() < 0.3
        }
        return {name: value & used[name] for name, value in chosen.items() if value & used.get(name, 0)}


def holds(slot, operand):
    with contextlib.suppress(ValueError):
        return slot.read(slot.place(operand, 0)).kind is operand.kind
    return False


def programs(bench, opcodes, seed):
    """Random programs, as many as it takes to hold all the opcodes."""
    program = Program(bench, seed)
    for opcode in opcodes:
        if not program.has_room_for(opcode):
            yield program
            program = Program(bench, f"{seed} {opcode.name}")
        program.add(opcode)
    yield program
