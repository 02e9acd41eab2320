"""Finds an opcode's modifiers: those whose text, as we would print it, follows their bits in LLVM's."""

from collections.abc import Iterator
from typing import NamedTuple

from rocjitsu.isa.encodings.modifiers import Modifier
from rocjitsu.isa.field_values import OP_SEL_BITS
from rocjitsu.isa.form import ModifierSlot
from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.isa.syntax.modifiers import modifier_text
from tools.probing.operands import Found
from tools.probing.subject import Subject

_LIST_DEFAULTS = {"list": "0", "list_of_ones": "1"}
# A modifier with no text of its own is there wherever another modifier, or an operand's flag, shows it.
_SHOWN_BY = {"nfmt": "dfmt", "zero_offset": "offset", "neg_lo.unshown": "mix", "neg_hi.unshown": "mix"}


class _Fit(NamedTuple):
    spec: str
    mask: int
    example: int  # a word in which the modifier is shown
    text: str


def find_modifiers(subject: Subject, operands: list[Found]) -> list[str]:
    fits: dict[str, _Fit] = {}
    for key, modifier in subject.encoding.modifiers.items():
        name = key.partition(".")[0]
        for seed in subject.seeds:
            if name not in fits and (fit := _fit(subject, seed, key, modifier, operands)):
                fits[name] = fit
    shown = {*fits, *(flag for found in operands for flag in found.flags)}
    unshown = [key for key in subject.encoding.modifiers if _SHOWN_BY.get(key) in shown]
    halves = "".join(sorted(str(OP_SEL_BITS[found.role]) for found in operands if "half" in found.flags))
    if halves and "op_sel" not in fits:
        unshown.append(f"op_sel.unshown:{halves}")
    return _in_order(subject, list(fits.values())) + unshown


def _in_order(subject: Subject, fits: list[_Fit]) -> list[str]:
    """In the order in which LLVM shows them all at once, or else in that of the encoding."""
    word = subject.seeds[0]
    for fit in fits:
        word = (word & ~fit.mask) | (fit.example & fit.mask)
    listing = subject.ask_valid(word)
    words = listing.text.split() if listing else []
    if all(fit.text in words for fit in fits):
        fits = sorted(fits, key=lambda fit: words.index(fit.text))
    return [fit.spec for fit in fits]


def _flips(seed: int, modifier: Modifier) -> Iterator[int]:
    for bit in range(modifier.bits.width):
        yield seed ^ modifier.bits.place(1 << bit)


def _entries(subject: Subject, seed: int, name: str, modifier: Modifier) -> str:
    """For each entry of a list, the bit that changes it."""
    listings = [subject.ask_valid(word) for word in (seed, *_flips(seed, modifier))]
    lists = [listing and listing.bit_list(name) for listing in listings]
    length = max(len(shown or ()) for shown in lists)
    before, *afters = (shown or [_LIST_DEFAULTS[modifier.style]] * length for shown in lists)
    entries = ["-"] * length
    for bit, after in enumerate(afters):
        for position in range(length):
            if listings[bit + 1] and after[position] != before[position]:
                entries[position] = str(bit)
    return "".join(entries)


def _fit(subject: Subject, seed: int, key: str, modifier: Modifier, operands: list[Found]) -> _Fit | None:
    name = key.partition(".")[0]
    entries = _entries(subject, seed, name, modifier) if modifier.style in _LIST_DEFAULTS else ""
    spec = f"{key}:{entries}" if entries else key
    slot = ModifierSlot.parse(subject.encoding, spec)
    roles = {found.role: Operand(Kind.SGPR, 0) for found in operands if _is_present(subject, seed, found)}
    fit = None
    start = seed if entries or modifier.style in ("dpp16", "dpp8") else modifier.bits.replace(seed, 0)
    for word in (seed, *_flips(start, modifier)):
        listing = subject.ask_valid(word)
        value = modifier.read(word) & slot.used
        text = modifier_text(subject.target, Instruction("", "", 0, roles, {name: value}), slot)
        if modifier.style == "scalar_offset" and value and not text:
            text = hex(value)  # it stands in the place of an operand
        if not listing or text.startswith("/*"):
            continue
        if text not in listing.words if text else f" {name}:" in listing.text:
            return None
        if text:
            fit = fit or _Fit(spec, modifier.mask, word, text)
    return fit


def _is_present(subject: Subject, word: int, found: Found) -> bool:
    return subject.encoding.operands[found.key].selector(word) is not None
