"""The constant bus, which limits how many SGPRs and literals a vector instruction can read."""

from rocjitsu.isa.instruction import Kind
from rocjitsu.isa.properties import ALL_TRAITS
from rocjitsu.isa.traits import Trait
from rocjitsu.rewrite.translate.operands import SOURCES, overlap, plain
from rocjitsu.rewrite.translate.pair import CopyToVgprs, Operands

_USUAL_LIMIT = 2
_LIMITS = dict.fromkeys(
    ("v_lshlrev_b64", "v_lshrrev_b64", "v_ashrrev_i64", "v_div_fmas_f32", "v_div_fmas_f64"), 1
)
_TAKE_A_MASK = frozenset(name for name, traits in ALL_TRAITS.items() if traits.has(Trait.MASK_SOURCE))


def within_limits(name: str, operands: Operands, copy: CopyToVgprs) -> Operands:
    """The operands of a vector instruction, with VGPR copies of the scalar sources that it could not read.

    A wave of 64 lanes may run in two passes, so a source under a mask that it writes is copied too.
    """
    legal = dict(operands)
    masks = [each for role, each in legal.items() if role not in SOURCES and each.dwords == 2]
    read = {plain(legal["src2"])} if name in _TAKE_A_MASK else set()
    for role in SOURCES[:2] if name in _TAKE_A_MASK else SOURCES:
        source = legal.get(role)
        if source is None or source.kind in (Kind.VGPR, Kind.INLINE):
            continue
        wanted = read | {plain(source)}
        literals = sum(each.kind is Kind.LITERAL for each in wanted)
        too_many = len(wanted) > _LIMITS.get(name, _USUAL_LIMIT) or literals > 1
        if too_many or any(overlap(source, mask) for mask in masks):
            legal[role] = copy(source)
        else:
            read = wanted
    return legal
