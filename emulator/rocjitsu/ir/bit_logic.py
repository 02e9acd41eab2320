"""Proves facts about masks of lanes while code is written, from the bit logic that made them."""

import operator
from functools import cache

from rocjitsu.ir.function import current
from rocjitsu.ir.values import Int

_MAX_UNKNOWNS = 12
_ROWS = 1 << _MAX_UNKNOWNS
_TRUE = (1 << _ROWS) - 1
_OPERATIONS = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
# The column of a truth table for each unknown, as an integer with a bit for each row.
_COLUMNS = [_TRUE // ((1 << (1 << unknown)) + 1) for unknown in range(_MAX_UNKNOWNS)]


def is_subset(part: Int, whole: Int) -> bool:
    """Whether every bit of `part` is sure to be set in `whole`."""
    tables = _truth_tables(part, whole)
    return tables is not None and not (tables[0] & ~tables[1])


def are_disjoint(a: Int, b: Int) -> bool:
    """Whether no bit can be set in both."""
    tables = _truth_tables(a, b)
    return tables is not None and not (tables[0] & tables[1])


def is_full(mask: Int) -> bool:
    """Whether every bit is sure to be set."""
    return is_subset(type(mask)(-1), mask)


def _truth_tables(a: Int, b: Int) -> tuple[int, int] | None:
    """How a bit of each follows from that bit of the values it was made of, unless those are too many."""
    logic, unused = current().logic, _COLUMNS.copy()

    @cache
    def table(ir: str) -> int:
        if ir in logic:
            operation, left, right = logic[ir]
            return int(_OPERATIONS[operation](table(left), table(right)))
        return 0 if ir == "0" else _TRUE if ir == a.literal(-1) else unused.pop()

    try:
        return table(a.ir), table(b.ir)
    except IndexError:
        return None
