"""An abstract domain for 32-bit loop counters: a small value is known exactly, any other by sign and parity.

The values fall into twelve classes: each of 0 to 7, then the even and the odd among the larger, then the even
and the odd among the negative. A `ValueSet` has a bit for each class, so `|` is its join and `&` its meet.
"""

from collections.abc import Callable
from functools import cache

from rocjitsu.isa.field_values import signed

ValueSet = int
Comparison = Callable[[int, int], bool]

SMALL_VALUES = range(8)
_LARGE, _NEGATIVE, _END = len(SMALL_VALUES), 1 << 31, 1 << 32


def _edge_members(first: int, last: int) -> list[int]:
    """The members of a large class that stand for all of it: enough for a small decrement to leave it."""
    return [*range(first, first + 2 * _LARGE, 2), last]


_CLASSES = (
    *([value] for value in SMALL_VALUES),
    _edge_members(_LARGE, _NEGATIVE - 2),
    _edge_members(_LARGE + 1, _NEGATIVE - 1),
    _edge_members(_NEGATIVE, _END - 2),
    _edge_members(_NEGATIVE + 1, _END - 1),
)
EVEN: ValueSet = 0b0101_0101_0101  # Even and odd classes alternate.
ODD: ValueSet = EVEN << 1
ANY: ValueSet = EVEN | ODD


def class_of(value: int) -> ValueSet:
    """The smallest set that has an unsigned value."""
    if value in SMALL_VALUES:
        return 1 << value
    even_class = _LARGE if value < _NEGATIVE else _LARGE + 2
    return 1 << (even_class + value % 2)


@cache
def satisfying(comparison: Comparison, is_signed: bool, constant: int) -> ValueSet:
    """The values for which a comparison with a small constant holds."""
    examples = (signed(members[0], 32) if is_signed else members[0] for members in _CLASSES)
    return sum(1 << bit for bit, value in enumerate(examples) if comparison(value, constant))


@cache
def decremented(values: ValueSet, amount: int) -> ValueSet:
    """The values that subtracting a small amount may give."""
    members = (member for bit, each in enumerate(_CLASSES) if (values >> bit) & 1 for member in each)
    return sum({class_of((member - amount) % _END) for member in members})
