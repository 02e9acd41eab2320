"""Atomic accesses: each lane's memory changes in turn, from the lowest lane up."""

from collections.abc import Callable

from rocjitsu.engine.abi.requests import Request, ask
from rocjitsu.engine.abi.slots import HandlerFrame
from rocjitsu.engine.abi.state import TlbEntry
from rocjitsu.engine.accesses import tlb
from rocjitsu.engine.accesses.regions import flat_base, in_aperture
from rocjitsu.engine.accesses.staging import staged_offset
from rocjitsu.ir.control import count, either, forever, set_bits, when
from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U32, U64, Int, Mask
from rocjitsu.ir.vectors import every_lane, pack_mask, shuffle
from rocjitsu.isa.apertures import SCRATCH_APERTURE
from rocjitsu.isa.semantics.wave import Address

AtomicChange = Callable[[Int, U32], Int]  # from the old value and the lane to the new value
_UNROLLED_LANES = 8


class AtomicAccess:
    """The atomic access of one instruction, whose offsets are staged. Its methods give the old values."""

    def __init__(
        self,
        frame: HandlerFrame,
        address: Address,
        kind: type[Int],
        chosen: Int,
        change: AtomicChange,
        fast_paths: bool,
    ) -> None:
        self._wave, self._workgroup = frame.wave, frame.workgroup
        self._address, self._kind, self._size = address, kind, kind.bits // 8
        self._chosen, self._lanes, self._change, self._fast_paths = chosen, chosen.bits, change, fast_paths
        self._olds = Pointer.to_stack(self._size * self._lanes)
        current().optimized |= fast_paths  # so that old values which nobody wants are not kept

    def update_lds(self) -> Int:
        """One thread runs all the waves that share an LDS, so an ordinary read and write is atomic."""
        workgroup, limit = self._workgroup, self._workgroup.lds_bytes

        def update(lane: U32) -> None:
            cell = workgroup.lds + workgroup.low_offsets.element_at(U32, lane)
            cell.store(self._change(old := cell.load(self._kind), lane))
            self._keep(lane, old)

        def every_lane_inside() -> None:
            for first in count(self._lanes, _UNROLLED_LANES):
                for lane in range(_UNROLLED_LANES):
                    update(first + lane)

        def any_lanes() -> None:
            for lane in set_bits(self._chosen):
                fits = workgroup.low_offsets.element_at(U32, lane).to(U64) + self._size <= limit.to(U64)
                either(fits, lambda: update(lane), lambda: self._keep(lane, self._kind(0)), likely=True)  # noqa: B023

        if self._fast_paths:
            inside = every_lane(self._address.low <= limit - self._size) & (limit >= self._size)
            either(inside & (self._chosen == -1), every_lane_inside, any_lanes)
        else:
            any_lanes()
        return self._olds.load(self._kind, self._lanes)

    def update_shared(self, entry: TlbEntry, fault_unless: Callable[[Mask], None]) -> Int:
        """Neighbouring lanes with one address change it in one step, which is the host's slow part."""
        followers = self._followers()
        for lane in set_bits(self._chosen & ~followers):
            offset = staged_offset(self._workgroup, lane, far=self._address.high is not None)
            group = (~(followers >> lane >> 1)).trailing_zeros().to(U32) + 1
            self._swap_in(flat_base(self._address) + offset, lane, group, entry, fault_unless)
        return self._olds.load(self._kind, self._lanes)

    def _followers(self) -> Int:
        """The lanes whose cell is that of the lane before. In scratch, each lane has its own cells."""
        address, chosen = self._address, self._chosen
        if not self._fast_paths:
            return type(chosen)(0)
        before = [0, *range(self._lanes - 1)]
        low, high = (
            part.spread(self._lanes)
            for part in (address.low, U32(0) if address.high is None else address.high)
        )
        flat = flat_base(address) + (low.to(U64) | (high.to(U64) << 32))
        is_same = (low == shuffle(low, before)) & (high == shuffle(high, before))
        return pack_mask(is_same & ~in_aperture(flat, SCRATCH_APERTURE)) & chosen & (chosen << 1)

    def _swap_in(
        self, address: U64, lane: U32, group: U32, entry: TlbEntry, fault_unless: Callable[[Mask], None]
    ) -> None:
        """A loop of compare-and-swap: the host's own, or the application's if only it has the memory."""
        workgroup, kind, size = self._workgroup, self._kind, self._size
        with when(address % size != 0, likely=False):
            fault_unless(ask(workgroup, Request.MISALIGNED, address, size, lane))

        def locate() -> list[Pointer]:
            arguments = (self._wave.pointer, workgroup.pointer, entry.pointer, address, lane)
            return [tlb.locate_for_update(size, self._lanes).call(Pointer, *arguments)]

        is_hit = tlb.hits(entry, address, size, writing=True)
        (pointer,) = either(is_hit, lambda: [tlb.host_pointer(entry, address)], locate, likely=True)
        seen = Variable(
            either(pointer.is_null(), lambda: [kind(0)], lambda: [pointer.load(kind, volatile=True)])[0]
        )
        with forever() as loop:
            expected = seen.value
            desired = Variable(expected)
            for member in count(group):
                self._keep(lane + member, desired.value)
                desired.value = self._change(desired.value, lane + member)

            def remotely() -> list[Int]:
                workgroup.addresses.store(address)
                fault_unless(ask(workgroup, Request.COMPARE_AND_SWAP, expected, desired.value, size, lane))
                return [workgroup.answer.to(kind)]

            def locally() -> list[Int]:
                return [pointer.compare_and_swap(expected, desired.value)]

            (seen.value,) = either(pointer.is_null(), remotely, locally, likely=False)
            loop.stop_if(seen.value == expected)

    def _keep(self, lane: U32, old: Int) -> None:
        (self._olds + lane * self._size).store(old)
