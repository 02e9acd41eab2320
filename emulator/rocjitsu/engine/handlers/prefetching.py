"""Fetches ahead what a load will read in its loop's next round. The host cannot follow rows pages apart.

The host has room for only a few misses at a time, so a load leaves its lines for the matrix instructions that
follow, which wait for no memory. It fetches them itself once those fall behind, or if there are none.
"""

from rocjitsu.engine.handlers.runs import Runs
from rocjitsu.engine.state import MOST_WISHES, GroupState, WaveState, Window
from rocjitsu.ir.control import either, when
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import I64, U64, Mask
from rocjitsu.ir.vectors import shuffle

LINE = 64  # bytes
_LONGEST_STEP = 4 << 20
_MOST_LINES = 16  # of one load


def step_since_last(state: WaveState, group: GroupState, window: Window, place: Pointer) -> tuple[I64, Mask]:
    """How far a wave has moved since its last load by this window, and whether it may well do so again."""
    last = state.last_loads + (window.pointer.address - group.windows.address) // Window.SIZE * 8
    step = (place.address - last.load(U64)).view(I64)
    last.store(place.address)
    return step, ((step + _LONGEST_STEP).view(U64) <= 2 * _LONGEST_STEP) & (step != 0)


def expect_next_step(state: WaveState, group: GroupState, window: Window, runs: Runs) -> None:
    lines = [(leader, at) for leader in runs.leaders for at in range(0, runs.bytes, LINE)]
    if len(lines) > _MOST_LINES:  # so short runs often share their lines
        lines = lines[:: len(lines) // _MOST_LINES]
    step, is_likely = step_since_last(state, group, window, runs.start(0))

    def wish() -> None:
        leaders, distances = zip(*lines, strict=True)
        offsets = shuffle(runs.offsets, leaders).to(U64) + U64.each(distances)
        (group.wishes + wished * 8).store(offsets + (runs.origin + step).address)
        group.wished = wished + len(lines)

    def fetch() -> None:
        for leader, at in lines:
            (runs.start(leader) + step + at).prefetch()

    with when(is_likely):
        wished = group.wished
        either(wished <= MOST_WISHES - len(lines), wish, fetch)


def fetch_wishes(group: GroupState, most: int) -> None:
    wished = group.wished
    with when(wished >= most):
        group.wished = wished - most
        first = group.wishes + (wished - most) * 8
        for index in range(most):
            first.element_at(Pointer, index).prefetch()
