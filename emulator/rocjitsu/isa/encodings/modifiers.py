"""The ways in which an encoding holds a modifier."""

from rocjitsu.isa.encodings.bits import Bits


class Modifier:
    """A field whose value is the modifier's. `style` names the way in which assembly shows it."""

    def __init__(self, bits: str, style: str = "flag") -> None:
        self.bits = Bits(bits)
        self.mask = self.bits.mask
        self.style = style

    def read(self, word: int) -> int:
        return self.bits.read(word)

    def place(self, value: int) -> int:
        return self.bits.place(value)


class Signed(Modifier):
    """A field in two's complement."""

    def read(self, word: int) -> int:
        sign = 1 << (self.bits.width - 1)
        return (self.bits.read(word) ^ sign) - sign


class IsZero(Modifier):
    """Records a zero that assembly shows. An instruction leaves out the modifiers that are zero."""

    def read(self, word: int) -> int:
        return int(not (word & self.mask))

    def place(self, value: int) -> int:
        return 0
