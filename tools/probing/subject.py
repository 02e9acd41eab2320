"""One opcode of one encoding, as something to put questions to LLVM about."""

from collections.abc import Iterator
from functools import reduce
from itertools import product
from operator import or_

from rocjitsu.isa import selectors
from rocjitsu.isa.encodings import encodings
from rocjitsu.isa.encodings.encoding import Encoding
from rocjitsu.isa.encodings.operands import OptionalScalar
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Register
from tools.llvm import llvm
from tools.probing.listing import Listing

FOLLOWING = 0x1122334412345678  # what comes after each word, and is its literal if it takes one
DUAL_MOV = 8  # the opcode of the other half of a VOPD word

# An opcode that offers no choice of these has the values that change nothing: the high halves, and DWORD.
FIXED_MODIFIERS = {"op_sel_hi": 7, "dst_sel": 6}
# Some opcodes are valid, or show all their operands, only with one of these modifiers.
_MODIFIER_HINTS = {
    **dict.fromkeys(("glc", "th", "gds", "lds", "offen"), 1),
    **FIXED_MODIFIERS,
    "dpp_ctrl": 0x151,  # row_newbcast, the only one for doubles
    "dpp8": 0xFAC688,  # LLVM 22 misreads some small values as inline constants
}
# An unused source of the prefix, and the `abid` and `op_sel_hi` of the matrix instruction.
_SCALED_HINTS = [1 << 58, 1 << 75, (1 << 78) | (3 << 123)]
# Others need bits that are in no field of theirs.
_BARE_HINTS = {
    "VOP3": [Register.EXEC.value],  # the unused destination of v_cmpx
    "VOP3P.scaled": _SCALED_HINTS,
    "VOP3P.scaled16": _SCALED_HINTS,
    # dmask, dim, unorm and r128
    "MIMG": [1 << 8, 1 << 9, 3 << 10, 1 << 2, 1 << 7, 1 << 12, 1 << 15],
    "VIMAGE": [1 << 22, 1 << 23, 3 << 24, 1 << 0, 1 << 4, 0x7C << 56],
    "VSAMPLE": [1 << 22, 1 << 23, 3 << 24, 1 << 0],
}


class Subject:
    """`whole` is `encoding` itself, or VOPD's first half where that is its second."""

    def __init__(self, target: Target, lanes: int, whole: Encoding, encoding: Encoding, number: int) -> None:
        self.target = target
        self.encoding = encoding
        self.number = number
        self._lanes = lanes
        self._half = 0 if encoding is whole else 1
        other = encoding.partner if encoding is whole else whole
        self.other_half = other.opcode.place(DUAL_MOV) if other else 0
        self.bare = encoding.pattern | encoding.opcode.place(number) | self.other_half

        # The valid words to start from: of those that show the most operands, the plainest and the fullest.
        valid = {word: listing for word in self._hinted_words() if (listing := self.ask(word))}
        ranks = {word: (_commas(listing), -listing.complaints) for word, listing in valid.items()}
        top = max(ranks.values(), default=None)
        best = [word for word in valid if ranks[word] == top]
        self.seeds = list(dict.fromkeys(best[:1] + best[-1:]))
        self.listings = [valid[word] for word in self.seeds]

    def _hinted_words(self) -> Iterator[int]:
        encoding = self.encoding
        if _belongs_elsewhere(self.target, encoding, self.bare):
            return
        hints = [*_BARE_HINTS.get(encoding.label, _BARE_HINTS.get(encoding.name, []))]
        for field in encoding.operands.values():
            if isinstance(field, OptionalScalar):
                hints.append(field.place(None))
            elif field.bits.width == 9:
                hints.append(field.place(selectors.FIRST_VGPR))
        for name, value in _MODIFIER_HINTS.items():
            if name in encoding.modifiers:
                hints.append(encoding.modifiers[name].place(value))
        for choice in product(*((0, hint) for hint in dict.fromkeys(hints))):
            yield reduce(or_, choice, self.bare)

    def data(self, word: int, following: int = FOLLOWING) -> bytes:
        return (word | (following << (self.encoding.size * 8))).to_bytes(self.encoding.size + 8, "little")

    def ask(self, word: int, following: int = FOLLOWING, lanes: int | None = None) -> Listing | None:
        """What LLVM makes of a word, if it takes it for one of this encoding."""
        text, size = llvm(self.target.name, lanes or self._lanes).disassemble(self.data(word, following))
        encoding = self.encoding
        if (word & encoding.pattern_mask) != encoding.pattern or size < encoding.size:
            return None
        if size > encoding.size and not encoding.literal:
            return None
        return Listing.parse(text.split(" :: ")[self._half])

    def ask_valid(self, word: int, following: int = FOLLOWING) -> Listing | None:
        """The same, if it is still this opcode and LLVM has no new complaint."""
        listing, seed = self.ask(word, following), self.listings[0]
        is_valid = listing and listing.name == seed.name and listing.complaints <= seed.complaints
        return listing if is_valid else None


def _commas(listing: Listing) -> int:
    return max(len(listing.operands) - 1, 0)


def _belongs_elsewhere(target: Target, encoding: Encoding, word: int) -> bool:
    """The high opcodes of some formats are the prefixes of others."""
    owner = next(other for other in encodings(target) if (word & other.pattern_mask) == other.pattern)
    return owner.name != encoding.name
