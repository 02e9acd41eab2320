"""The registers that an instruction reads and writes, whether its operands name them or not.

A set of registers is an integer with a bit for each: the scalar ones by their numbers (see `Register`),
then SCC, the AGPRs and the VGPRs.
"""

import re
from collections.abc import Iterator
from enum import Flag, auto
from functools import cache
from typing import NamedTuple

from rocjitsu.isa.encodings import encodings
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Instruction, Kind, Operand, Register, Special
from rocjitsu.isa.opcodes import table

FIRST_BIT = {Kind.SGPR: 0, Kind.AGPR: 256, Kind.VGPR: 512}


def registers(kind: Kind, first: int, count: int = 1) -> int:
    return (1 << count) - 1 << FIRST_BIT[kind] + first


SCC = 1 << 128
M0 = registers(Kind.SGPR, Register.M0)
VCC = registers(Kind.SGPR, Register.VCC, 2)  # of these two, a wave of 32 lanes implies only the low half
EXEC = registers(Kind.SGPR, Register.EXEC, 2)
SGPRS = registers(Kind.SGPR, 0, 106)
AGPRS = registers(Kind.AGPR, 0, 256)
VGPRS = registers(Kind.VGPR, 0, 1024)
VECTORS = AGPRS | VGPRS

VECTOR_ALU = frozenset({"VOP1", "VOP2", "VOPC", "VOP3", "VOP3P", "VOPD", "VOPD3", "VINTERP"})
SCALAR = frozenset({"SOP1", "SOP2", "SOPC", "SOPK", "SOPP", "SMEM"})
_DESTINATIONS = ("dst", "sdst")
_SDWA_PRESERVE = 2
_DESTINATION_SELECT = 1 << 3


class Effects(NamedTuple):
    reads: int  # with accumulators, but not what is only `kept`
    writes: int  # all that it may change. Most vector writes also leave the lanes outside EXEC alone.
    kept: int = 0  # those of `writes` whose old bits may survive in an active lane, as under DPP or D16
    across_lanes: bool = False  # whether it may read or write lanes that are outside EXEC
    inexact: bool = False  # whether it, or the mode that it sets, reaches registers that no operand names


class _Trait(Flag):
    NONE = 0
    READS_SCC = auto()
    WRITES_SCC = auto()
    READS_VCC = auto()
    READS_EXEC = auto()
    WRITES_EXEC = auto()
    IGNORES_EXEC = auto()
    READS_M0 = auto()
    WRITES_M0 = auto()
    ACCUMULATES = auto()
    SWAPS = auto()
    KEEPS = auto()
    ACROSS_LANES = auto()
    INEXACT = auto()
    LOADS_TO_LDS = auto()


_LOGIC = "(and|or|xor|nand|nor|xnor|(and|or)(n[12]|_not[01]))"
# What the opcode tables do not say, by whole mnemonics. tests/isa/test_effects.py holds it to the semantics.
_OPCODES_WITH = {
    _Trait.READS_SCC: r"s_(addc|subb|add_co_ci|sub_co_ci)_u32 s_(cselect|cmov)_b(32|64) s_cmovk_i32"
    r" s_cbranch_scc[01] s_getreg_b32",
    _Trait.WRITES_SCC: rf"s_(add|sub)(c|b|k|k_co|_co|_co_ci)?_[iu]32 s_(min|max|abs|absdiff)_[iu]32"
    rf" s_{_LOGIC}(_saveexec|_wrexec)?_b(32|64) s_(not|wqm|quadmask|lshl|lshr|bitcmp[01])_b(32|64)"
    r" s_(ashr|bfe)_[iu](32|64) s_bcnt[01]_i32_b(32|64) s_lshl[1-4]_add_u32 s_cmpk?_\w+"
    r" s_barrier_(signal_isfirst|leave) s_alloc_vgpr",
    _Trait.READS_VCC: r"s_cbranch_vccn?z v_div_fmas_f(32|64) s_getreg_b32",
    _Trait.READS_EXEC: r"s_cbranch_execn?z s_getreg_b32",
    _Trait.READS_EXEC | _Trait.WRITES_EXEC: rf"s_{_LOGIC}_(saveexec|wrexec)_b(32|64) v_cmpx_\w+"
    r" s_cbranch_([ig]_fork|join) s_subvector_loop_(begin|end)",
    _Trait.IGNORES_EXEC: r"v_(readlane|writelane)_b32 v_(nop|clrexcp|pipeflush) ds_nop",
    _Trait.READS_M0: r"[sv]_movrel\w+ v_swaprel_b32 s_sendmsg(halt)? s_ttracedata ds_gws_\w+"
    r" ds_(append|consume|ordered_count) ds_\w+_addtid_b32 (global|scratch)_load_lds_\w+"
    r" buffer_store_lds_dword (global|scratch)_(load|store)_block cluster_load_\w+ s_barrier_init",
    _Trait.READS_M0 | _Trait.WRITES_M0: r"s_set_gpr_idx_(on|idx|mode)",
    _Trait.ACCUMULATES: r"[sv]_(pk_|dual_)?(fmac|mac)_\w+ v_(dual_)?dot[248](c|acc)_\w+ v_(smfmac|swmmac)_\w+"
    r" s_(addk|addk_co|mulk)_i32 s_bitset[01]_b(32|64) v_cvt_pkaccum_u8_f32 s_subvector_loop_(begin|end)",
    _Trait.ACCUMULATES | _Trait.SWAPS: r"v_swap(rel)?_b(16|32) v_permlane(16|32)_swap_b32",
    _Trait.KEEPS: r"s_cmov_b(32|64) s_cmovk_i32 v_writelane_b32 v_permlanex?(16|32|64)_\w+ [sv]_movrels?d_\w+"
    r" v_swaprel_b32 (ds|flat|global|scratch|t?buffer)_(read|load)_(\w+_)?d16\w* (global|scratch)_load_block"
    r" v_(fma|mad)_mix(lo|hi)_b?f16 v_cvt_(pk|sr)_(fp8|bf8|f16|bf16)_f(16|32) v_ashr_pk_[iu]8_i32"
    r" v_cvt_scalef32_(sr_)?(pk_)?(fp8|bf8|fp4)_b?f(16|32) v_cvt_scalef32_f16_(fp8|bf8) v_(add|sub)_i16"
    r" v_(mad|madak|madmk|mac|fma|min3|max3|med3|div_fixup|bitop3)_[biuf]16 v_wmma_b?f16_16x16x16_b?f16"
    r" v_swmmac_bf16f32_\w+",
    _Trait.ACROSS_LANES: r"v_(readlane|readfirstlane|writelane)_b32 v_permlane\w+ ds_bpermute_fi_b32"
    r" v_(mfma|smfmac|wmma|swmmac)_\w+ ds_gws_\w+ ds_read_b(64|96)_tr_b\d+ (ds|global)_load_tr\d*_b\d+",
    _Trait.INEXACT: r"[sv]_movrel\w+ v_swaprel_b32 s_set_gpr_idx_on s_set_vgpr_msb s_setvskip"
    r" s_cbranch_([ig]_fork|join) ds_bvh_\w+",
    _Trait.LOADS_TO_LDS: r"(global|cluster)_load_async_to_lds_b\d+",
}


@cache
def _traits(target: Target, name: str, encoding: str) -> _Trait:
    traits = _Trait.NONE
    for trait, patterns in _OPCODES_WITH.items():
        if re.fullmatch(patterns.replace(" ", "|"), name):
            traits |= trait
    if encoding not in SCALAR and _Trait.IGNORES_EXEC not in traits:
        traits |= _Trait.READS_EXEC
    layouts = [each for first in encodings(target) for each in (first, first.partner) if each]
    for opcode in table(target).named(name, (each for each in layouts if each.name == encoding)):
        if not opcode.form.encoding.operands:  # out of scope, so its operands are unknown
            traits |= _Trait.INEXACT
        if any(slot.role == "dst" and slot.traits & {"half", "narrow"} for slot in opcode.operands):
            traits |= _Trait.KEEPS
    if (name, encoding) == ("v_dual_cndmask_b32", "VOPD"):
        traits |= _Trait.READS_VCC
    return traits


def named_by(operand: Operand, lanes: int = 64) -> int:
    """The registers that an operand stands for: none if it is a constant or `null`."""
    if operand.kind is Kind.SPECIAL:
        flags = {Special.VCCZ: _mask(VCC, lanes), Special.EXECZ: _mask(EXEC, lanes), Special.SCC: SCC}
        return flags.get(Special(operand.value), 0)
    if operand.kind not in FIRST_BIT or operand[:2] == (Kind.SGPR, Register.NULL):
        return 0
    return registers(operand.kind, operand.value, operand.dwords)


def _mask(pair: int, lanes: int) -> int:
    return pair if lanes == 64 else pair & pair >> 1


def effects(target: Target, instruction: Instruction, lanes: int | None = None) -> Effects:
    lanes = lanes or target.lanes
    own = _own_effects(target, instruction, lanes)
    if instruction.paired is None:
        return own
    other = _own_effects(target, instruction.paired, lanes)
    return Effects(own.reads | other.reads, own.writes | other.writes)


def _own_effects(target: Target, instruction: Instruction, lanes: int) -> Effects:
    traits = _traits(target, instruction.name, instruction.encoding)
    named = {role: named_by(operand, lanes) for role, operand in instruction.operands.items()}
    result = named.get("dst", 0) | (named["src0"] if _Trait.SWAPS in traits else 0)
    reads, writes = _implied(traits, lanes)
    writes |= result | named.get("sdst", 0)
    for role, each in named.items():
        if role not in _DESTINATIONS:
            reads |= each
    if _Trait.ACCUMULATES in traits:
        reads |= result
    if _Trait.WRITES_EXEC in traits and instruction.encoding == "SOP1" and "dst" in named:
        used = registers(Kind.SGPR, Register.EXEC, instruction.operands["dst"].dwords)  # whatever the wave
        reads, writes = (reads & ~EXEC | named["src0"] | used), (writes & ~EXEC | result | used)
    if instruction.modifiers.get("lds") or instruction.modifiers.get("gds"):
        reads |= M0
    if not target.has_architected_flat_scratch and instruction.encoding in ("FLAT", "SCRATCH"):
        reads |= registers(Kind.SGPR, Register.FLAT_SCRATCH, 2)
    if _Trait.LOADS_TO_LDS in traits:  # its `dst` holds the address there
        reads, writes, result = reads | result, 0, 0
    kept = result if _Trait.KEEPS in traits else result & VECTORS * _writes_part(instruction)
    is_dpp = instruction.extension in ("dpp16", "dpp8")
    return Effects(reads, writes, kept, is_dpp or _Trait.ACROSS_LANES in traits, _Trait.INEXACT in traits)


@cache
def _implied(traits: _Trait, lanes: int) -> tuple[int, int]:
    vcc, active = _mask(VCC, lanes), _mask(EXEC, lanes)
    reads = {_Trait.READS_SCC: SCC, _Trait.READS_VCC: vcc, _Trait.READS_EXEC: active, _Trait.READS_M0: M0}
    writes = {_Trait.WRITES_SCC: SCC, _Trait.WRITES_EXEC: active, _Trait.WRITES_M0: M0}
    return (
        sum(each for trait, each in reads.items() if trait in traits),
        sum(each for trait, each in writes.items() if trait in traits),
    )


def _writes_part(instruction: Instruction) -> bool:
    """Whether its modifiers spare some bits or lanes of its destination."""
    modifiers = instruction.modifiers
    if instruction.extension == "sdwa":
        return modifiers.get("dst_unused") == _SDWA_PRESERVE
    chooses_half = instruction.encoding == "VOP3" and modifiers.get("op_sel", 0) & _DESTINATION_SELECT
    return instruction.extension == "dpp16" or bool(chooses_half or modifiers.get("tfe"))


def members(chosen: int) -> Iterator[Operand]:
    """Each register of a set, lowest first."""
    while chosen:
        lowest = chosen & -chosen
        chosen ^= lowest
        if lowest == SCC:
            yield Operand(Kind.SPECIAL, Special.SCC)
        else:
            kind = Kind.VGPR if lowest & VGPRS else Kind.AGPR if lowest & AGPRS else Kind.SGPR
            yield Operand(kind, lowest.bit_length() - 1 - FIRST_BIT[kind])
