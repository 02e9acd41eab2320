"""The ways in which an encoding holds an operand."""

from rocjitsu.isa.encodings.bits import Bits
from rocjitsu.isa.selectors import FIRST_VGPR, VCC


class Source:
    """A field that holds a selector as it is, and the base of all other operand fields.

    `switches` are the further bits that may change the operand. An opcode's row says which of them do:

    - `neg`, `abs` and `sext` are the operand's modifiers, and `acc` makes it an AGPR.
    - It is there only if `returns` is set, or only if `lds` is not.
    - `tfe` adds a register to it, and `format` is a matrix's number format, which its width follows.
    """

    absent = "off"  # the style in which assembly shows that the operand is not there

    def __init__(self, bits: str, **switches: str) -> None:
        self.bits = Bits(bits)
        self.mask = self.bits.mask
        self.switches = {name: Bits(spec) for name, spec in switches.items()}

    def selector(self, word: int) -> int | None:
        """The operand's selector, or None if it is off."""
        return self.bits.read(word)

    def dwords(self, word: int, declared: int) -> int:
        return declared

    def place(self, selector: int | None) -> int:
        return self.bits.place(selector or 0)

    def pattern(self, selector: int) -> tuple[int, int] | None:
        """The mask and value of the words in which this field holds a selector, if it can."""
        bits = self.place(selector)
        return (self.mask, bits) if self.selector(bits) == selector else None

    def _depend_on(self, spec: str) -> Bits:
        bits = Bits(spec)
        self.mask |= bits.mask
        return bits


class Immediate(Source):
    """A number, rather than a selector."""

    def pattern(self, selector: int) -> None:
        return None


class Implied(Source):
    """An operand that takes no bits: VCC, the literal of `v_fmaak_f32`, or one that is always off."""

    def __init__(self, selector: int | None, absent: str = "off") -> None:
        super().__init__("")
        self._selector = selector
        self.absent = absent

    def selector(self, word: int) -> int | None:
        return self._selector


class Vector(Source):
    """The number of a vector register."""

    def selector(self, word: int) -> int | None:
        return FIRST_VGPR + self.bits.read(word)


class AlignedScalar(Source):
    """The number of a scalar register, without the low bits that its alignment makes zero."""

    def __init__(self, bits: str, alignment: int) -> None:
        super().__init__(bits)
        self._alignment = alignment

    def selector(self, word: int) -> int:
        return self.bits.read(word) * self._alignment

    def place(self, selector: int | None) -> int:
        return self.bits.place((selector or 0) // self._alignment)


class OptionalScalar(Source):
    """A scalar register, where one selector means that there is none."""

    def __init__(self, bits: str, off: int, absent: str = "off") -> None:
        super().__init__(bits)
        self._off = off
        self.absent = absent

    def selector(self, word: int) -> int | None:
        selector = self.bits.read(word)
        return None if selector == self._off else selector

    def place(self, selector: int | None) -> int:
        return self.bits.place(self._off if selector is None else selector)


class GlobalAddress(Vector):
    """A whole address, or a 32-bit offset from the scalar base if there is one."""

    def __init__(self, bits: str, base: OptionalScalar) -> None:
        super().__init__(bits)
        self._base = base
        self.mask |= base.mask

    def dwords(self, word: int, declared: int) -> int:
        return 2 if self._base.selector(word) is None else 1


class ExclusiveAddress(GlobalAddress):
    """An offset into scratch that counts only where there is no scalar base."""

    def selector(self, word: int) -> int | None:
        return super().selector(word) if self._base.selector(word) is None else None

    def dwords(self, word: int, declared: int) -> int:
        return 1


class EnabledAddress(Vector):
    """As many registers as there are enable bits set: a buffer's index and offset, or a scratch offset."""

    def __init__(self, bits: str, enables: str) -> None:
        super().__init__(bits)
        self._enables = self._depend_on(enables)

    def selector(self, word: int) -> int | None:
        return super().selector(word) if self._enables.read(word) else None

    def dwords(self, word: int, declared: int) -> int:
        return self._enables.read(word).bit_count()

    def place(self, selector: int | None) -> int:
        # Of two enable bits, the modifiers `idxen` and `offen` say which are set.
        enable = self._enables.mask if selector is not None and self._enables.width == 1 else 0
        return super().place(selector) | enable


class SdwaSource(Source):
    """A vector register, unless a bit makes the field a scalar selector."""

    def __init__(self, bits: str, scalar: str, **switches: str) -> None:
        super().__init__(bits, **switches)
        self._scalar = self._depend_on(scalar)

    def selector(self, word: int) -> int:
        return self.bits.read(word) + (0 if self._scalar.read(word) else FIRST_VGPR)

    def place(self, selector: int | None) -> int:
        return super().place(selector) | self._scalar.place((selector or 0) < FIRST_VGPR)


class SdwaMask(Source):
    """A compare's result: VCC, unless a bit says that the field names it."""

    def __init__(self, bits: str, explicit: str) -> None:
        super().__init__(bits)
        self._explicit = self._depend_on(explicit)

    def selector(self, word: int) -> int:
        return self.bits.read(word) if self._explicit.read(word) else VCC

    def place(self, selector: int | None) -> int:
        return 0 if selector == VCC else super().place(selector) | self._explicit.mask


class OppositeVector(Vector):
    """VOPD's second destination, whose low bit is the opposite of the first's."""

    def __init__(self, bits: str, opposite: str) -> None:
        super().__init__(bits)
        self._opposite = self._depend_on(opposite)

    def selector(self, word: int) -> int:
        return FIRST_VGPR + self.bits.read(word) * 2 + 1 - self._opposite.read(word)

    def place(self, selector: int | None) -> int:
        return self.bits.place((selector or 0) // 2)
