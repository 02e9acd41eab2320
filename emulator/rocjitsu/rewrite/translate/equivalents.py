"""Finds which instructions of two targets are equivalent, from the opcode tables and the semantics."""

from functools import cache

from rocjitsu.isa.features import Target
from rocjitsu.isa.opcodes import Opcode, opcodes
from rocjitsu.isa.properties import original_name
from rocjitsu.isa.semantics import DEFINITIONS
from rocjitsu.isa.units import SCALAR

LANES = 64  # a translation keeps the source's wave size

# Instructions that another one stands in for, though each has a definition of its own.
_STAND_INS = {
    **{f"v_accvgpr_{move}_b32": "v_mov_b32" for move in ("mov", "read", "write")},
    **{f"v_{name}_legacy_f32": f"v_{name}_f32" for name in ("exp", "log")},
    **{f"v_{name}_legacy_f16": f"v_{name}_f16" for name in ("fma", "div_fixup")},
    **{f"v_mad_legacy_{kind}": f"v_mad_{kind}" for kind in ("u16", "i16")},
    "s_dcache_inv_vol": "s_dcache_inv",
}


@cache
def forms(target: Target) -> dict[tuple[str, str], list[Opcode]]:
    """The opcodes of each mnemonic and extension, the shortest encoding first."""
    found: dict[tuple[str, str], list[Opcode]] = {}
    for opcode in sorted(opcodes(target, LANES), key=lambda opcode: opcode.form.encoding.size):
        found.setdefault((opcode.name, opcode.extension), []).append(opcode)
    return found


def _meanings(target: Target) -> dict[str, tuple[str, bool]]:
    """For each mnemonic, its definition's name and whether it is scalar, as both units may share one."""
    return {
        name: (original_name(_STAND_INS.get(name, name)), rows[0].encoding in SCALAR)
        for (name, extension), rows in forms(target).items()
        if name in DEFINITIONS and not extension
    }


@cache
def equivalents(source: Target, target: Target) -> dict[str, str]:
    """For each source opcode whose definition the target has, the target's name for it."""
    offered = _meanings(target)
    # Of names with one meaning, such as v_exp_f32 and v_s_exp_f32, the shorter has the usual operands.
    by_meaning = {offered[name]: name for name in sorted(offered, key=len, reverse=True)}
    return {
        name: name if name in offered else by_meaning[meaning]
        for name, meaning in _meanings(source).items()
        if meaning in by_meaning
    }


@cache
def clears_high_half(source: Target, target: Target, name: str) -> bool:
    """Whether a 16-bit result clears the rest of its register, as on GFX9 unless there is `op_sel`."""
    slots = forms(target)[equivalents(source, target)[name], ""][-1].operands
    is_short = any(slot.role == "dst" and "half" in slot.flags for slot in slots)
    return is_short and all(slot.name != "op_sel" for slot in forms(source)[name, ""][-1].form.modifiers)


def constant_kind(source: Target, name: str, role: str) -> str:
    """The format in which an opcode of the source reads an inline float."""
    styles = {slot.style for row in forms(source)[name, ""] for slot in row.operands if slot.role == "src0"}
    is_float = role == "src0" or any(
        slot.role == role and "neg" in slot.flags for slot in forms(source)[name, ""][-1].operands
    )
    return next((kind for kind in ("f16", "bf16") if is_float and styles & {kind, f"2{kind}"}), "f32")
