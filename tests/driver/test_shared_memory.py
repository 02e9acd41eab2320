"""The allocator of the one file that holds all GPU memory."""

import contextlib
import itertools

from hypothesis import given
from hypothesis import strategies as st

from rocjitsu.memory.shared_memory import PAGE_BYTES, SharedMemory

SIZE = 64 * PAGE_BYTES

ALLOCATIONS = st.tuples(st.integers(1, SIZE // 4), st.sampled_from([PAGE_BYTES, 2 * PAGE_BYTES]))


@given(st.lists(ALLOCATIONS | st.integers(0, 100), max_size=60))
def test_allocations_are_zeroed_and_apart_and_all_come_back(steps):
    with contextlib.closing(SharedMemory(SIZE)) as memory:
        live = []
        for step in steps:
            if isinstance(step, tuple):
                size, alignment = step
                with contextlib.suppress(MemoryError):
                    offset = memory.allocate(size, alignment)
                    assert offset % alignment == 0 and not any(memory.octets[offset : offset + size])
                    memory.octets[offset : offset + size] = b"\1" * size
                    live.append((offset, size))
            elif live:
                memory.free(*live.pop(step % len(live)))
        assert all(
            offset + size <= following for (offset, size), (following, _) in itertools.pairwise(sorted(live))
        )
        for allocation in live:
            memory.free(*allocation)
        assert memory.allocate(SIZE) == 0
