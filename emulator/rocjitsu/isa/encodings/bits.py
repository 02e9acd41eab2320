"""Bit fields of an instruction, which is taken as one little-endian integer."""


class Bits:
    """A field such as "25:16" or "15". A split field, such as "14 60:59", has its high piece first."""

    __slots__ = ("_pieces", "mask", "width")

    def __init__(self, spec: str) -> None:
        self._pieces: list[tuple[int, int, int]] = []
        self.mask = 0
        self.width = 0
        for piece in reversed(spec.split()):
            high, _, low = piece.partition(":")
            start = int(low or high)
            count = int(high) - start + 1
            ones = (1 << count) - 1
            self._pieces.append((start, ones, self.width))
            self.mask |= ones << start
            self.width += count

    def read(self, word: int) -> int:
        value = 0
        for start, ones, position in self._pieces:
            value |= ((word >> start) & ones) << position
        return value

    def place(self, value: int) -> int:
        """A word with as much of `value` as fits in this field, and zeros elsewhere."""
        word = 0
        for start, ones, position in self._pieces:
            word |= ((value >> position) & ones) << start
        return word

    def replace(self, word: int, value: int) -> int:
        return (word & ~self.mask) | self.place(value)
