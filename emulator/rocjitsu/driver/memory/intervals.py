"""An index of address ranges that may overlap, for what Linux does with interval trees."""

import bisect
from collections import defaultdict
from typing import Generic, TypeVar

T = TypeVar("T")


class Intervals(Generic[T]):
    """Items with address ranges, which can be searched for those that overlap another range.

    Ranges are sorted within classes of about one length, which bounds how early a match can start.
    """

    def __init__(self) -> None:
        self._items: dict[int, tuple[int, int, T]] = {}  # by key: the start, the size and the item
        self._starts: dict[int, list[tuple[int, int]]] = defaultdict(list)  # by a size's bit length

    def add(self, key: int, start: int, size: int, item: T) -> None:
        self._items[key] = start, size, item
        bisect.insort(self._starts[size.bit_length()], (start, key))

    def discard(self, key: int) -> None:
        if key in self._items:
            start, size, _ = self._items.pop(key)
            starts = self._starts[size.bit_length()]
            del starts[bisect.bisect_left(starts, (start, key))]

    def overlapping(self, start: int, end: int) -> list[T]:
        """The items whose ranges overlap [start, end), in the order of their keys."""
        keys = []
        for bits, starts in self._starts.items():
            first, last = (bisect.bisect_left(starts, (edge,)) for edge in (start - (1 << bits), end))
            keys += [key for its_start, key in starts[first:last] if its_start + self._items[key][1] > start]
        return [self._items[key][2] for key in sorted(keys)]
