"""Runs one ALU instruction on many inputs, and holds every register to its meaning in `manual`."""

import math
from random import Random

import numpy as np

from rocjitsu.isa.encode import encode
from rocjitsu.isa.features import Generation
from rocjitsu.isa.instruction import Instruction, Kind, Operand, Register
from rocjitsu.isa.printer import assembly
from semantics.machines import dwords_of
from semantics.manual import MEANINGS
from semantics.numbers import DOWN, NEAREST_EVEN, Float, Type, parse, samples
from support.bench import Registers

_FIRST_REGISTER = {"dst": 8, "src0": 12, "src1": 16, "src2": 20}
_IMPLICIT = ("scc", "vcc", "lane")
# On GFX9 other 16-bit results clear the rest of their register. LLVM's zeroesHigh16BitsOfDest agrees.
_KEEP_HIGH_HALF = {"add_i16", "sub_i16", "mad_u16", "mad_i16", "ashr_pk_i8_i32", "ashr_pk_u8_i32"}
_KEEP_HIGH_HALF |= {f"{stem}_f16" for stem in ("mad", "madak", "madmk", "mac", "fma")}
_KEEP_HIGH_HALF |= {f"{stem}3_{t}" for stem in ("min", "max", "med") for t in ("f16", "i16", "u16")}


class Case:
    """An instruction and its inputs. If `decorated`, it has a random choice of the modifiers it can have."""

    def __init__(self, bench, opcode, decorated=False, rounding=NEAREST_EVEN, denormals=3):
        self.bench, self.opcode, self.meaning = bench, opcode, MEANINGS[opcode.name]
        self.rounding, self.denormals = rounding, denormals
        self.random = Random(opcode.name)  # the same modifiers on every target, so that handlers are shared
        self.is_scalar = opcode.name.startswith(("s_", "v_s_"))
        self.is_packed = opcode.encoding == "VOP3P"
        roles = [slot.role for slot in opcode.operands if slot.role not in ("dst", "sdst")]
        explicit = [name for name in self.meaning.sources if name not in _IMPLICIT and ":" not in name]
        self.types = dict(zip(roles, explicit, strict=True))
        self.types["dst"] = self.meaning.results[0]
        self.operands = {slot.role: self._operand(slot, decorated) for slot in opcode.operands}
        self.modifiers = self._modifiers(decorated)

    def check(self):
        bench = self.bench
        instruction = Instruction(self.opcode.name, self.opcode.encoding, 0, self.operands, self.modifiers)
        before = self._inputs()
        float_mode = (0b0101 * self.rounding) | ((0b0101 * self.denormals) << 4)
        code = encode(bench.target, instruction, bench.lanes)
        after = bench.run_waves(code, before, float_mode=float_mode)
        expected, known = before.copy(), 0
        for wave in range(len(before.v)):
            active = [lane for lane in range(bench.lanes) if (int(before.exec[wave]) >> lane) & 1]
            mask = 0
            for lane in [0] if self.is_scalar else active:
                sources = self._sources(before, wave, lane)
                outcome = self.meaning.function(*sources)
                known += outcome is not None
                parts = outcome if len(self.meaning.results) > 1 else [outcome]
                for name, value in zip(self.meaning.results, parts, strict=True):
                    if name == "mask":
                        mask |= bool(value) << lane
                    elif name == "scc":
                        expected.scc[wave] = bool(value)
                    else:
                        old, found = (self._bits(side, "dst", wave, lane) for side in (before, after))
                        wanted = found if value is None else self._register(parse(name), value, old, found)
                        assert found == wanted, (
                            f"{assembly(bench.target, instruction)} of {sources}: {found:#x}, not {wanted:#x}"
                        )
                        self._set_bits(expected, "dst", wave, lane, found)
            if "mask" in self.meaning.results:
                self._set_mask(expected, wave, mask)
        assert known >= 32  # the manual must decide enough of the cases
        for name, found, wanted in zip(Registers._fields, after, expected, strict=True):
            assert np.array_equal(found, wanted), f"{assembly(bench.target, instruction)} leaves {name} wrong"

    def _operand(self, slot, decorated):
        name = "mask" if slot.role == "sdst" else self.types[slot.role]
        if name == "mask":
            return Operand(Kind.SGPR, Register.VCC, slot.dwords)
        kind = parse(name)
        if slot.role == "imm":
            return Operand(Kind.IMMEDIATE, 0x8123)
        if slot.field.selector(0) == 255:
            return Operand(Kind.LITERAL, kind.element.encode(-2.75))
        if slot.field.selector(0) == 254:
            return Operand(Kind.LITERAL64, kind.element.encode(-2.7), 2)
        signs = {}
        if decorated and isinstance(kind.element, Float) and kind.count == 1:
            signs = {sign: self.random.random() < 0.5 for sign in ("neg", "abs") if sign in slot.flags}
        bank = Kind.SGPR if self.is_scalar else Kind.VGPR
        return Operand(bank, _FIRST_REGISTER[slot.role], slot.dwords, **signs)

    def _modifiers(self, decorated):
        def sources_that(test):
            kinds = {role: parse(name) for role, name in self.types.items() if name not in ("mask", "scc")}
            places = {"src0": 0, "src1": 1, "src2": 2, "dst": 3}
            return sum(1 << places[role] for role, kind in kinds.items() if role in places and test(kind))

        pairs = sources_that(lambda kind: kind.count == 2)
        floats = sources_that(lambda kind: kind.count == 2 and isinstance(kind.element, Float))
        halves = sources_that(lambda kind: kind.bits == 16)
        meaningful = {"op_sel": pairs if self.is_packed else halves, "op_sel_hi": pairs}
        meaningful |= {"neg_lo": floats, "neg_hi": floats}
        available = {slot.name: slot.used & 15 for slot in self.opcode.form.modifiers}
        if narrow := [slot.role for slot in self.opcode.operands if "narrow" in slot.flags]:
            available["op_sel"] = sum(8 if role == "dst" else 1 << int(role[-1]) for role in narrow)
        modifiers = {"op_sel_hi": available["op_sel_hi"] & 7} if "op_sel_hi" in available else {}
        if decorated:
            for name in available.keys() & meaningful.keys():
                flipped = Random(self.opcode.name + name).getrandbits(4) & available[name] & meaningful[name]
                modifiers[name] = modifiers.get(name, 0) ^ flipped
            # Clamping would hide most of what a float instruction does, so only some of them get it.
            is_float = self.types["dst"][0] == "f" or (self.is_packed and "f" in self.types["dst"])
            wanted = self.random.random() < 0.3 if is_float else "f" not in self.types["dst"]
            modifiers["clamp"] = (
                "clamp" in available and wanted and not self.opcode.name.startswith("v_dot2_f")
            )
        return {name: int(value) for name, value in modifiers.items() if value}

    def _inputs(self):
        lanes, random = self.bench.lanes, Random(self.bench.target.name + self.opcode.name)
        registers = Registers.zeros(32 if self.is_scalar else 128 // lanes, lanes)
        registers.exec[-1] = random.getrandbits(lanes)
        kinds = {role: parse(name) for role, name in self.types.items() if name not in ("mask", "scc")}
        for wave in range(len(registers.v)):
            registers.vcc[wave], registers.scc[wave] = random.getrandbits(lanes), random.getrandbits(1)
            for lane in range(1 if self.is_scalar else lanes):
                drawn = {}
                for role, kind in kinds.items():
                    if role in _FIRST_REGISTER and self.operands[role].kind in (Kind.VGPR, Kind.SGPR):
                        filled = Type(kind.element, math.ceil(max(kind.bits, 32) / kind.element.bits))
                        pool = samples(kind.element, self.meaning.needs_exact_inputs)
                        if kind not in drawn or random.random() < 0.9:  # some operands are equal
                            drawn[kind] = filled.join(random.choices(pool, k=filled.count))
                        self._set_bits(registers, role, wave, lane, drawn[kind])
        return registers

    def _cells(self, registers, role, wave, lane):
        operand = self.operands[role]
        bank = registers.s[wave] if operand.kind is Kind.SGPR else registers.v[wave, :, lane]
        return bank[operand.value : operand.value + operand.dwords]

    def _bits(self, registers, role, wave, lane):
        if self.operands[role].kind in (Kind.IMMEDIATE, Kind.LITERAL, Kind.LITERAL64):
            return self.operands[role].value
        return int.from_bytes(self._cells(registers, role, wave, lane).tobytes(), "little")

    def _set_bits(self, registers, role, wave, lane, bits):
        self._cells(registers, role, wave, lane)[:] = dwords_of(bits, self.operands[role].dwords)

    def _flag(self, modifier, role):
        return (self.modifiers.get(modifier, 0) >> {"src0": 0, "src1": 1, "src2": 2}.get(role, 3)) & 1

    def _sources(self, registers, wave, lane):
        in_vcc = (int(registers.vcc[wave]) >> lane) & 1
        implicit = {"scc": int(registers.scc[wave]), "vcc": in_vcc, "lane": lane}
        roles, sources = iter(self.types), []
        for name in self.meaning.sources:
            if name in implicit:
                sources.append(implicit[name])
                continue
            role, name = ("dst", name[4:]) if name.startswith("old:") else (next(roles), name)
            bits = self._bits(registers, role, wave, lane) if name != "mask" else None
            sources.append(in_vcc if bits is None else self._source(role, parse(name), bits))
        return sources

    def _source(self, role, kind, bits):
        if kind.bits == 16:
            bits >>= 16 * self._flag("op_sel", role)
        values = [kind.element.decode(code) for code in kind.codes(bits)]
        if self.is_packed and kind.count == 2:
            chosen = [values[self._flag(select, role)] for select in ("op_sel", "op_sel_hi")]
            signs = [self._flag(sign, role) for sign in ("neg_lo", "neg_hi")]
            values = [-value if negated else value for value, negated in zip(chosen, signs, strict=True)]
        if isinstance(kind.element, Float) and not (self.denormals & 1):
            values = list(map(kind.element.flush, values))
        if kind.count > 1:
            return values
        value = abs(values[0]) if self.operands[role].abs else values[0]
        return -value if self.operands[role].neg else value

    def _register(self, kind, value, old, found):
        """What the destination should hold. It follows `found` where that is one of the allowed results."""
        lowest = 16 * self._flag("op_sel", "dst") if kind.bits == 16 else 0
        pairs = zip(value if kind.count > 1 else [value], kind.codes(found >> lowest), strict=True)
        bits = kind.join(self._code(kind.element, *pair) for pair in pairs)
        is_gfx9 = self.bench.target.generation is Generation.GFX9
        keeps = lowest or (self.opcode.name[2:] in _KEEP_HIGH_HALF if is_gfx9 else not self.is_scalar)
        return (old & ~(0xFFFF << lowest)) | (bits << lowest) if kind.bits == 16 and keeps else bits

    def _code(self, element, value, found):
        clamp = self.modifiers.get("clamp")
        if not isinstance(element, Float):
            value = max(value, 0) if clamp and self.meaning.rectifies else value
            return element.encode(element.saturate(value) if clamp and self.meaning.saturates else value)
        value = element.round(value, self.rounding)
        if not (self.denormals & 2):
            value = element.flush(value)
        if clamp:
            value = min(value, 1.0) if value > 0 else 0.0
        if math.isnan(value):
            return found if math.isnan(element.decode(found)) else element.nan
        code = element.encode(value)
        if value == 0 == element.decode(found) and (self.rounding == DOWN or "sin" in self.opcode.name):
            return found
        return found if abs(found - code) <= self.meaning.ulps else code

    def _set_mask(self, expected, wave, mask):
        if self.opcode.name.startswith("v_cmpx"):
            expected.exec[wave] = mask
            if self.bench.target.generation is not Generation.GFX9:
                return
        expected.vcc[wave] = mask
