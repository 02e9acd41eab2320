"""The interval index gives the same answers as a linear search."""

from hypothesis import given
from hypothesis import strategies as st

from rocjitsu.driver.memory.intervals import Intervals

ranges = st.tuples(st.integers(0, 300), st.integers(1, 200))


@given(st.lists(ranges, max_size=30), st.sets(st.integers(0, 30)), ranges)
def test_overlapping_ranges(added, discarded, asked):
    intervals = Intervals()
    for key, (start, size) in enumerate(added):
        intervals.add(key, start, size, key)
    for key in discarded:
        intervals.discard(key)
    wanted = set(range(asked[0], sum(asked)))
    meeting = [key for key, (start, size) in enumerate(added) if wanted & set(range(start, start + size))]
    assert intervals.overlapping(asked[0], sum(asked)) == [key for key in meeting if key not in discarded]
