"""Prefetches what a load will read in its loop's next round. The host cannot follow rows pages apart.

The host handles only a few misses at a time, so a load queues its cache lines for the matrix instructions
that follow, which wait for no memory. The load prefetches them itself if the queue is full.
"""

from rocjitsu.engine.abi.state import PREFETCH_QUEUE_LENGTH, TlbEntry, WaveState, WorkgroupState
from rocjitsu.engine.accesses.runs import Runs
from rocjitsu.ir.control import either, when
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import I64, U64, Mask
from rocjitsu.ir.vectors import shuffle

CACHE_LINE = 64  # bytes
_LONGEST_STRIDE = 4 << 20
_OVERHANG = 16  # bytes of a run that are left to the prefetch for its neighbour
_ROUNDS_AHEAD, _MAX_LINES_AHEAD = 8, 8
_MAX_LINES = 16  # of one load


def stride_since_last(
    wave: WaveState, workgroup: WorkgroupState, entry: TlbEntry, source: Pointer
) -> tuple[I64, Mask]:
    """How far a wave has moved since its last load through a TLB entry, and whether it may do so again."""
    last = wave.last_loads + (entry.pointer.address - workgroup.tlb.address) // TlbEntry.SIZE * 8
    stride = (source.address - last.load(U64)).view(I64)
    last.store(source.address)
    return stride, ((stride + _LONGEST_STRIDE).view(U64) <= 2 * _LONGEST_STRIDE) & (stride != 0)


def predict_next_load(wave: WaveState, workgroup: WorkgroupState, entry: TlbEntry, runs: Runs) -> None:
    """Queue or prefetch the lines that a load will read if it moves on as it did last time."""
    lines = [(leader, at) for leader in runs.leaders for at in range(0, runs.bytes, CACHE_LINE)]
    if len(lines) > _MAX_LINES:  # so many short runs often share their lines
        lines = lines[:: len(lines) // _MAX_LINES]
    stride, is_likely = stride_since_last(wave, workgroup, entry, runs.start(0))

    def enqueue() -> None:
        leaders, distances = zip(*lines, strict=True)
        offsets = shuffle(runs.offsets, leaders).to(U64) + U64.each(distances)
        (workgroup.prefetch_queue + queued * 8).store(offsets + (runs.origin + stride).address)
        workgroup.prefetches_queued = queued + len(lines)

    def prefetch() -> None:
        for leader, at in lines:
            (runs.start(leader) + stride + at).prefetch()

    with when(is_likely):
        queued = workgroup.prefetches_queued
        either(queued <= PREFETCH_QUEUE_LENGTH - len(lines), enqueue, prefetch)


def prefetch_ahead(
    wave: WaveState, workgroup: WorkgroupState, entry: TlbEntry, runs: Runs, writing: bool
) -> None:
    """Prefetch what a short access will use some rounds from now. The host follows long runs by itself."""
    lines = [
        (leader, at) for leader in runs.leaders for at in range(0, runs.bytes - _OVERHANG, CACHE_LINE) or [0]
    ]
    if len(lines) <= _MAX_LINES_AHEAD:
        stride, _ = stride_since_last(wave, workgroup, entry, runs.start(0))
        for leader, at in lines:
            (runs.start(leader) + stride * _ROUNDS_AHEAD + at).prefetch(for_writing=writing)


def issue_prefetches(workgroup: WorkgroupState, lines: int) -> None:
    """Prefetch so many lines from the queue, if it has them."""
    queued = workgroup.prefetches_queued
    with when(queued >= lines):
        workgroup.prefetches_queued = queued - lines
        first = workgroup.prefetch_queue + (queued - lines) * 8
        for index in range(lines):
            first.element_at(Pointer, index).prefetch()
