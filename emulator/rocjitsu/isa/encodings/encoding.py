"""An instruction format."""

from collections.abc import Mapping

from rocjitsu.isa.encodings.bits import Bits
from rocjitsu.isa.encodings.modifiers import Modifier
from rocjitsu.isa.encodings.operands import Source

EXTENSIONS = ("sdwa", "dpp16", "dpp8")


class Encoding:
    """The fields of a format. Which of them an opcode uses is in its row of the opcode table.

    - `label` is the format's name, and then a dot and a variant's where it has several layouts.
    - `prefix` is the leading bits of the first dword, and `where` has the values that other fields must have.
    - `operands` and `modifiers` are keyed like the label: the usual role or the name, and then any variant.
    - `literal` says whether a literal may follow, and `partner` is the layout of VOPD's second operation.
    - A format with no operands is out of scope: its instructions are known only by name and size.
    """

    def __init__(
        self,
        label: str,
        *,
        dwords: int,
        prefix: str,
        opcode: str,
        where: Mapping[str, int] = {},
        operands: Mapping[str, Source] = {},
        modifiers: Mapping[str, Modifier] = {},
        literal: bool = False,
        partner: "Encoding | None" = None,
    ) -> None:
        self.label = label
        self.name, _, variant = label.partition(".")
        self.extension = next((name for name in EXTENSIONS if variant.startswith(name)), "")
        self.size = dwords * 4
        self.opcode = Bits(opcode)
        self.operands = operands
        self.modifiers = modifiers
        self.literal = literal
        self.partner = partner
        self._identity = (prefix, opcode)

        self.pattern_mask = self.pattern = 0
        for spec, value in {f"31:{32 - len(prefix)}": int(prefix, 2), **where}.items():
            bits = Bits(spec)
            self.pattern_mask |= bits.mask
            self.pattern |= bits.place(value)

    def extended(
        self,
        extension: str,
        where: Mapping[str, int],
        operands: Mapping[str, Source],
        modifiers: Mapping[str, Modifier],
    ) -> "Encoding":
        """This format with one more dword, which adds modifiers and takes over some operands."""
        prefix, opcode = self._identity
        return Encoding(
            f"{self.name}.{extension}",
            dwords=self.size // 4 + 1,
            prefix=prefix,
            opcode=opcode,
            where=where,
            operands={**self.operands, **operands},
            modifiers={**self.modifiers, **modifiers},
        )
