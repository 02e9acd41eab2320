"""Each opcode that translates, in each encoding and with random operands, does what the original does."""

import contextlib
from collections import Counter
from pathlib import Path
from random import Random

import ml_dtypes
import numpy as np
import pytest

from rocjitsu.isa.branches import READS_PC, TRANSFERS
from rocjitsu.isa.encode import encode
from rocjitsu.isa.instruction import EncodeError, Instruction, Kind, Operand, Register
from rocjitsu.isa.matrix.catalog import CATALOG
from rocjitsu.isa.matrix.fragments import layouts
from rocjitsu.isa.printer import assembly
from rocjitsu.isa.properties import traits_of
from rocjitsu.isa.semantics import DEFINITIONS
from rocjitsu.isa.targets import GFX942, GFX950, GFX1201
from rocjitsu.isa.traits import Trait
from rocjitsu.isa.units import SCALAR
from rocjitsu.rewrite.translate.emitted import Untranslatable
from rocjitsu.rewrite.translate.emitter import Emitter
from rocjitsu.rewrite.translate.equivalents import clears_high_half, forms
from rocjitsu.rewrite.translate.lowering import LegalizeAction, legalization
from rocjitsu.rewrite.translate.pairs import find_pair
from support.bench import Faulted, assemble
from support.cases import IS_THOROUGH, sample_or_all
from support.running import CHECKOUT
from support.sampling import covering
from translate.differential import (
    MEMORY,
    assert_llvm_accepts,
    assert_same,
    edge_case_registers,
    final_state,
    translated,
)

PAIRS = {source: find_pair(source, GFX1201) for source in (GFX950, GFX942)}
VARIANTS = 3 if IS_THOROUGH else 2  # of each encoding; the first has plain registers and no modifiers
MATRICES = {row.name for row in CATALOG}
# These act on more than registers and memory, or need them prepared. See test_rules.py.
ELSEWHERE = {*TRANSFERS, *READS_PC, "s_memtime", "s_memrealtime", "s_getreg_b32", "s_setreg_b32"}
ELSEWHERE |= {"s_setreg_imm32_b32", "s_sendmsg", "s_trap", "s_sethalt", "s_set_gpr_idx_on"}
PLACES = {"dst": 8, "sdst": 10, "src0": 12, "src1": 16, "src2": 20, "data": 24, "data1": 28}
DPP_CONTROLS = [0x1B, 0x101, 0x113, 0x125, 0x130, 0x134, 0x138, 0x13C, 0x140, 0x141, 0x142, 0x143, 0x153]
# Operands that cannot be all that their fields can hold.
NARROWER = {
    **{(f"s_movrels_b{bits}", "src0"): [Kind.SGPR] for bits in (32, 64)},
    **{(f"v_{name}_b32", "src0"): [Kind.VGPR] for name in ("readlane", "readfirstlane", "swap")},
    **{(f"v_permlane{rows}_swap_b32", "src0"): [Kind.VGPR] for rows in (16, 32)},
    **{(f"v_{name}lane_b32", "src1"): [Kind.SGPR, Kind.INLINE] for name in ("read", "write")},
    ("v_writelane_b32", "src0"): [Kind.SGPR, Kind.INLINE],
}
MEMORY_FORMATS = {"SMEM", "DS", "FLAT", "GLOBAL", "SCRATCH", "MUBUF"}


def each_of(template, count=8):
    return "\n".join(template.format(n=n, v=64 + n) for n in range(count))


# The LDS, scratch and AGPRs start from registers, and end in them.
SET_UP = f"""
    s_mov_b64 s[44:45], exec
    s_mov_b64 exec, -1
    s_mov_b32 m0, 8
    {each_of("ds_write_b32 v63, v{v} offset:256 * {n}")}
    {each_of("scratch_store_dword off, v{v}, off offset:4 * {n}")}
    {each_of("v_accvgpr_write_b32 a[8 + 4 * {n}], v{v}", 2)}
    s_mov_b64 exec, s[44:45]
"""
COLLECT = f"""
    s_mov_b64 s[44:45], exec
    s_mov_b64 exec, -1
    s_mov_b32 s46, m0
    {each_of("ds_read_b32 v{v}, v63 offset:256 * {n}")}
    {each_of("scratch_load_dword v[{v} + 8], off, off offset:4 * {n}")}
    v_accvgpr_read_b32 v80, a8
    s_mov_b64 exec, s[44:45]
"""


def alu_operand(random, opcode, slot, varied):
    if slot.role == "imm":
        return Operand(Kind.IMMEDIATE, random.getrandbits(4 if opcode.encoding != "SOPK" else 16))
    first = random.choice([8, 12, PLACES[slot.role]]) if varied else PLACES[slot.role]
    first = PLACES["sdst"] if slot.role == "sdst" else first
    registers = [Operand(Kind.SGPR, first), Operand(Kind.SGPR, Register.VCC)]
    is_mask_source = slot.role == "src2" and traits_of(opcode.name).has(Trait.MASK_SOURCE)
    if is_mask_source or (slot.role == "sdst" and slot.dwords == 2):
        return random.choice(registers)._replace(dwords=2)
    options = [Operand(Kind.AGPR if "agpr" in slot.flags else Kind.VGPR, first)] * 4 + registers
    if slot.role != "dst":
        floats = [] if "i16" in {each.style for each in opcode.operands} else [240, 247, 248]
        options += [Operand(Kind.INLINE, random.choice([128, 131, 193, *floats]))] * 2
        options += [Operand(Kind.LITERAL, random.choice([0x4049_3E00, 0xC2F6_C500]))]
    kinds = NARROWER.get((opcode.name, slot.role), Kind)
    fitting = [each._replace(dwords=slot.dwords) for each in options]
    fitting = [each for each in fitting if holds(slot, each) and each.kind in kinds]
    signs = {sign: varied and random.random() < 0.3 for sign in slot.flags & {"neg", "abs", "sext"}}
    return (random.choice(fitting) if varied else fitting[0])._replace(**dict(sorted(signs.items())))


def roles(opcode):
    return {slot.role for slot in opcode.operands}


def holds(slot, operand):
    with contextlib.suppress(ValueError):
        return slot.read(slot.place(operand, 0)) == operand
    return False


def alu_modifiers(random, opcode, varied):
    used = {slot.name: slot.used for slot in opcode.form.modifiers}
    usual = {"op_sel_hi": 7, "row_mask": 15, "bank_mask": 15, "dst_sel": 6, "src0_sel": 5, "src1_sel": 1}
    chosen = {name: value & used[name] for name, value in usual.items() if name in used}
    wide = any(slot.dwords > 1 and slot.role == "src0" for slot in opcode.operands)
    choices = {"dpp_ctrl": [0x153] if wide else DPP_CONTROLS, "bitop3": range(256)}
    if varied:
        choices |= {name: range(16) for name in ("row_mask", "bank_mask", "op_sel")}
        choices |= {name: range(8) for name in ("op_sel_hi", "neg_lo", "neg_hi")}
        choices |= {name: range(7) for name in ("dst_sel", "src0_sel", "src1_sel")}
        choices |= {"dst_unused": range(3), "clamp": [0, 0, 1], "omod": range(4), "bound_ctrl": [0, 1]}
        choices |= {"fi": [0, 1]} if not opcode.extension else {}
    return chosen | {
        name: random.choice(values) & used[name] for name, values in choices.items() if name in used
    }


def memory_instruction(random, opcode, before):
    """Lanes address nearby places, and in atomics some the same."""
    space, names = opcode.encoding, {slot.name for slot in opcode.form.modifiers}
    places = np.arange(64) // 2 * 16 if "data" in roles(opcode) else np.arange(64) * 16
    before.v[:, 32], before.v[:, 33] = 8 if space == "SCRATCH" else places, MEMORY >> 32
    before.s[:, 32:37] = MEMORY & 0xFFFF_FFFF, MEMORY >> 32, 900 + random.randrange(8), 0x27000, 16
    operands = {
        slot.role: Operand(Kind.SGPR if space in SCALAR else Kind.VGPR, PLACES[slot.role], slot.dwords)
        for slot in opcode.operands
        if slot.role in PLACES
    }
    offsets = {
        "offset": 8,
        "offset0": 1,
        "offset1": 2,
        "nt": random.getrandbits(1),
        "sc1": random.getrandbits(1),
    }
    modifiers = {name: value for name, value in offsets.items() if name in names}
    slots = {slot.role: slot for slot in opcode.operands}
    if "dst" in slots and "returns" in slots["dst"].flags:
        if random.getrandbits(1):
            modifiers["glc" if space == "SMEM" else "sc0"] = 1
            if "unshown" in slots["dst"].flags:
                operands["dst"] = operands["dst"]._replace(value=PLACES["data"])
        else:
            del operands["dst"]
    if "lds" in names and "lds" in slots.get("dst", slots["base"]).flags and random.getrandbits(1):
        modifiers["lds"] = 1
        del operands["dst"]
    has_base = "base" in slots and (space in ("SMEM", "MUBUF") or random.getrandbits(1))
    if has_base:
        operands["base"] = Operand(Kind.SGPR, 36 if space == "SCRATCH" else 32, slots["base"].dwords)
    if "addr" in slots:
        operands["addr"] = Operand(Kind.VGPR, 32, 2 if space in ("FLAT", "GLOBAL") and not has_base else 1)
    if "soffset" in slots and slots["soffset"].field.mask:
        constant = space == "MUBUF" and random.getrandbits(1)
        operands["soffset"] = (
            Operand(Kind.INLINE, random.choice([128, 136])) if constant else Operand(Kind.SGPR, 36)
        )
    if "imm" in slots:
        operands["imm"] = Operand(Kind.IMMEDIATE, 0)
    modifiers |= {"offen": 1} if "offen" in names else {}
    return Instruction(
        opcode.name, space, 0, operands, {key: value for key, value in modifiers.items() if value}
    )


def matrix_instruction(random, source, opcode, before, varied):
    """Small integers, whose sums are the same in any order."""
    rows = [row for row in CATALOG if row.name == opcode.name and source in row.targets]
    row = random.choice([row for row in rows if not row.selection or {row.a, row.b} <= {"fp8", "bf8"}])
    found, numbers = layouts(row, source), np.random.default_rng(random.getrandbits(32))
    size, operands = found["d"].registers, {}
    for role, name, first in (("src0", "a", 0), ("src1", "b", 52), ("src2", "c", 16)):
        for wave in before.v:
            packed = found[name].pack(numbers.integers(-4, 5, found[name].lane.shape))
            wave[first : first + len(packed)] = packed
        operands[role] = Operand(Kind.VGPR, first, len(packed))
    operands["dst"] = Operand(
        Kind.VGPR, random.choice([16, 0 if size <= 8 else 16, 14 if size == 4 else 16]), size
    )
    modifiers = {name: value for name, _, value in row.selection}
    if varied and not row.selection:
        cbsz = random.randrange(1 if row.a == "f64" else row.blocks.bit_length())
        modifiers = {"cbsz": cbsz, "abid": random.randrange(1 << cbsz), "blgp": random.randrange(8)}
    if varied and random.random() < 0.3:
        operands["src2"] = Operand(Kind.INLINE, 130 if row.accumulator == "i32" else 244, size)
    return Instruction(
        row.name, "VOP3P", 0, operands, {key: value for key, value in modifiers.items() if value}
    )


def instruction_of(random, source, opcode, before, varied):
    if opcode.name in MATRICES:
        return matrix_instruction(random, source, opcode, before, varied)
    if opcode.encoding in MEMORY_FORMATS:
        return memory_instruction(random, opcode, before)
    operands = {slot.role: alu_operand(random, opcode, slot, varied) for slot in opcode.operands}
    modifiers = {name: value for name, value in alu_modifiers(random, opcode, varied).items() if value}
    return Instruction(opcode.name, opcode.encoding, 0, operands, modifiers, opcode.extension)


def nan_type(name):
    """The first float that a mnemonic names is that of its result, if that is a float."""
    kinds = {"f16": np.float16, "f32": np.float32, "f64": np.float64, "bf16": ml_dtypes.bfloat16}
    kinds |= {"fp8": ml_dtypes.float8_e4m3fn, "bf8": ml_dtypes.float8_e5m2, "i32": None, "u32": None}
    return next((kinds[word] for word in name.split("_") if word in kinds), None)


def opcodes():
    """The source and mnemonic of each opcode that translates. Of gfx942's, only those that gfx950 lacks."""
    later = legalization(PAIRS[GFX950])
    for source in PAIRS:
        for name, action in legalization(PAIRS[source]).items():
            is_new = source == GFX950 or later.get(name, LegalizeAction.ILLEGAL) is LegalizeAction.ILLEGAL
            if action is not LegalizeAction.ILLEGAL and name not in ELSEWHERE and is_new:
                yield source, name


def rule_for(source, name):
    encoding = forms(source)[name, ""][0].encoding
    rules = PAIRS[source].rules
    if name in rules.by_mnemonic:
        return rules.by_mnemonic[name].func
    return rules.by_encoding.get(encoding, Emitter.reencode)


def kinds_of(case):
    """An opcode's rule, and what the code around the rules treats in a way of its own."""
    source, name = case
    has_rule = name in PAIRS[source].rules.by_mnemonic
    kinds = {rule_for(source, name), source, not has_rule and clears_high_half(source, GFX1201, name)}
    return kinds | {row.form.encoding.label for row in rows_of(source, name)}


def rows_of(source, name):
    return [row for extension in ("", "sdwa", "dpp16") for row in forms(source).get((name, extension), ())]


OPCODES = list(opcodes())
SAMPLE = covering(OPCODES, kinds_of)


def test_every_rule_has_an_opcode_in_the_sample_or_a_test_of_its_own():
    own_tests = Path(__file__).with_name("test_rules.py").read_text()
    reached = {rule_for(*case) for case in SAMPLE}
    every = {Emitter.reencode}
    for rules in (pair.rules for pair in PAIRS.values()):
        reached |= {
            rules.by_mnemonic[name].func for name in ELSEWHERE & rules.by_mnemonic.keys() if name in own_tests
        }
        every |= {*rules.by_encoding.values(), *(rule.func for rule in rules.by_mnemonic.values())}
    assert reached == every


@pytest.mark.thorough
@pytest.mark.parametrize("case", sample_or_all(SAMPLE, OPCODES), ids=lambda case: f"{case[0].name}-{case[1]}")
def test_opcode(case):
    source, name = case
    rows = rows_of(source, name)
    set_up, collect, compared = assemble(SET_UP, source), assemble(COLLECT, source), []
    for number, opcode in enumerate(rows * VARIANTS):
        random, varied = Random(f"{name} {number}"), number >= len(rows)
        before = edge_case_registers(random.getrandbits(32))
        before.v[:, 63] = 4 * np.arange(64)
        if opcode.encoding == "DS" and traits_of(name).has(Trait.ACROSS_LANES):
            # A transposing load is defined only with every lane active.
            before.exec[:] = before.exec[0]
        instruction = instruction_of(random, source, opcode, before, varied)
        try:
            code = set_up + encode(source, instruction) + collect
            expected = final_state(source, code, before)
        except (EncodeError, Faulted):  # the source has no such form
            continue
        try:
            found = final_state(GFX1201, translated(code, source), before)
        except Untranslatable as error:
            assert varied, f"{assembly(source, instruction)} {error}"
            continue
        assert_same(found, expected, assembly(source, instruction), nan_type(name))
        compared.append(translated(encode(source, instruction), source))
    assert compared
    assert_llvm_accepts(b"".join(compared))


@pytest.mark.parametrize("source", PAIRS, ids=lambda source: source.name)
def test_the_manual_counts_what_translates(source):
    actions = Counter(action for name, action in legalization(PAIRS[source]).items() if name in DEFINITIONS)
    counts = " | ".join(
        f"{count:,}" for count in (actions.total(), *(actions[action] for action in LegalizeAction))
    )
    assert f"| {source.name} | {counts} |" in (CHECKOUT / "docs" / "translate.md").read_text()
