"""DPP, and the swaps of rows."""

from collections.abc import Callable
from typing import NamedTuple

from rocjitsu.isa.effects import EXEC as EXEC_REGISTERS
from rocjitsu.isa.effects import effects
from rocjitsu.isa.instruction import Instruction, Operand
from rocjitsu.rewrite.translate.emitted import Untranslatable
from rocjitsu.rewrite.translate.emitter import Emitter
from rocjitsu.rewrite.translate.equivalents import clears_high_half, equivalents, forms
from rocjitsu.rewrite.translate.operands import (
    EXEC,
    constant,
    dwords_of,
    signed_like,
    with_operands,
    without,
)
from rocjitsu.rewrite.translate.rule_set import RuleSet
from rocjitsu.rewrite.translate.rules.shuffles import Shuffler, lanes_where, pattern_of

rules = RuleSet()

_ALL_LANES = (1 << 64) - 1
_WITHIN_ROWS = (range(0x130), range(0x140, 0x142), range(0x150, 0x160))  # the controls that RDNA kept


class _RowCrossing(NamedTuple):
    """A DPP control that reaches into another row."""

    source: Callable[[int], int]
    readers: int  # the lanes that have a source


_CROSSINGS = {
    0x130: _RowCrossing(lambda lane: lane + 1, _ALL_LANES >> 1),  # wave_shl
    0x134: _RowCrossing(lambda lane: lane + 1, _ALL_LANES),  # wave_rol
    0x138: _RowCrossing(lambda lane: lane - 1, _ALL_LANES - 1),  # wave_shr
    0x13C: _RowCrossing(lambda lane: lane - 1, _ALL_LANES),  # wave_ror
    0x142: _RowCrossing(lambda lane: (lane & 48) - 1, lanes_where(lambda lane: lane >= 16)),  # row_bcast:15
    0x143: _RowCrossing(lambda lane: 31, lanes_where(lambda lane: lane >= 32)),  # row_bcast:31
}


def _has_bit(mask: int, position: int) -> bool:
    return bool((mask >> position) & 1)


def _has_same_form(out: Emitter, instruction: Instruction) -> bool:
    """Whether the target has an equivalent instruction that takes DPP and needs no other code."""
    source, target, name = out.source, out.target, instruction.name
    if name in out.rules.by_mnemonic or name in out.rules.refusals or name not in equivalents(source, target):
        return False
    has_dpp = (equivalents(source, target)[name], "dpp16") in forms(target)
    return has_dpp and not clears_high_half(source, target, name)


def _fetcher(out: Emitter, control: int) -> Callable[[Operand, Operand], None]:
    """A move by a DPP control that gives zero where the source is missing or inactive."""

    def within_rows(into: Operand, source: Operand) -> None:
        modifiers = {"dpp_ctrl": control, "row_mask": 15, "bank_mask": 15, "bound_ctrl": 1}
        out.put("v_mov_b32", {"dst": into, "src0": source}, modifiers, "dpp16")

    if control not in _CROSSINGS:
        return within_rows
    crossing, shuffler = _CROSSINGS[control], Shuffler(out)

    def across_rows(into: Operand, source: Operand) -> None:
        shuffler.pull(into, source, pattern_of(crossing.source))
        if crossing.readers != _ALL_LANES:
            with out.temporaries():
                out.emit("v_cndmask_b32", into, 0, into, out.mask(crossing.readers))

    return across_rows


def _enabled_lanes(
    out: Emitter, chosen: int, fetch: Callable[[Operand, Operand], None], needs_source: bool
) -> Operand:
    """The active lanes among those chosen, and if need be only those whose source is active."""
    enabled = out.mask(chosen)
    with out.temporaries():
        present = out.copy(constant(1))
        if needs_source:
            fetch(present, present)
        out.emit("v_cndmask_b32", present, 0, present, enabled)
        out.emit("v_cmp_ne_u32", enabled, 0, present)
    return enabled


@rules.add_for_form("dpp16")
def translate_dpp(out: Emitter, instruction: Instruction) -> None:
    """Keep DPP where the target has it. Otherwise fetch src0 first, and run the plain instruction."""
    modifiers = instruction.modifiers
    control, rows, banks = (modifiers.get(name, 0) for name in ("dpp_ctrl", "row_mask", "bank_mask"))
    is_within_rows = any(control in controls for controls in _WITHIN_ROWS)
    if not is_within_rows and control not in _CROSSINGS:
        raise Untranslatable(f"has the reserved DPP control {control:#x}")
    if is_within_rows and _has_same_form(out, instruction):
        out.reencode(instruction)
        return

    fetch, source = _fetcher(out, control), instruction.operands["src0"]
    fetched = out.vector(source.dwords)
    for into, dword in zip(dwords_of(fetched), dwords_of(source), strict=True):
        fetch(into, dword)
    bare = without(instruction, "dpp_ctrl", "row_mask", "bank_mask", "bound_ctrl")._replace(extension="")
    bare = with_operands(bare, src0=signed_like(fetched, source))
    chosen = lanes_where(lambda lane: _has_bit(rows, lane // 16) and _has_bit(banks, lane // 4 % 4))
    if chosen == _ALL_LANES and modifiers.get("bound_ctrl"):
        out.translate(bare)
        return
    enabled = _enabled_lanes(out, chosen, fetch, needs_source=not modifiers.get("bound_ctrl"))
    if effects(out.source, bare).writes & EXEC_REGISTERS:
        out.emit("s_mov_b64", EXEC, enabled)
        out.translate(bare)
    else:
        with out.in_lanes(enabled):
            out.translate(bare)


@rules.add("v_permlane16_swap_b32", distance=16)
@rules.add("v_permlane32_swap_b32", distance=32)
def swap_rows(out: Emitter, instruction: Instruction, distance: int) -> None:
    """Swap the upper of each two groups of `distance` lanes in one register with the lower in another."""
    first, second = instruction.operands["dst"], instruction.operands["src0"]
    modifiers, shuffler = instruction.modifiers, Shuffler(out)

    def fetch(into: Operand, source: Operand) -> None:
        shuffler.pull(into, source, pattern_of(lambda lane: lane ^ distance))

    from_first, from_second = out.vector(), out.vector()
    with out.temporaries(), out.in_lanes(-1 if modifiers.get("fi") else EXEC):
        fetch(from_first, first)
        fetch(from_second, second)
    upper = lanes_where(lambda lane: lane & distance)
    needs_source = not (modifiers.get("fi") or modifiers.get("bound_ctrl"))
    for register, value, rows in ((first, from_second, upper), (second, from_first, ~upper)):
        with out.temporaries():
            out.emit(
                "v_cndmask_b32", register, register, value, _enabled_lanes(out, rows, fetch, needs_source)
            )
