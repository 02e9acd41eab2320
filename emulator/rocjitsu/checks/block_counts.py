"""`rocjitsu-run --instrument`: instruments code as it is loaded, and collects what its probes count.

Counters are read whenever a dispatch ends, so nothing is lost with a module or a process.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgpack
import numpy as np
from numpy.typing import NDArray

from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.reading import BadCode
from rocjitsu.engine.instrumentation import (
    DispatchMonitor,
    Fault,
    InstrumentedKernel,
    Launch,
    Plugin,
    RunningWorkgroup,
)
from rocjitsu.memory.address_space import AddressSpace, BadAddress
from rocjitsu.rewrite.probes.counting import ROW, VARIABLE
from rocjitsu.rewrite.probes.placing import instrument_object
from rocjitsu.rewrite.refusal import Refused
from rocjitsu.rewrite.stored import stored

_Numbers = NDArray[np.uint64]


class _Tally(NamedTuple):
    """Of one kernel of one code object, wherever and however often that is loaded."""

    descriptor: int  # these two are addresses in the instrumented object
    table: int
    pcs: _Numbers  # of every row of the table
    rows: NDArray[np.intp]  # those that the kernel can reach
    counts: _Numbers  # for each of these


class BlockCounts:
    """A rewriter. `then` is another, which gets what this one has made and must keep its symbols."""

    def __init__(
        self,
        warn: Callable[[str], None],
        then: Callable[[bytes], bytes] | None = None,
        on_status: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._on_status = on_status
        self._warn, self._then = warn, then or bytes
        self._rewritten: dict[bytes, bytes] = {}  # each process and each GPU loads a library again
        self._one_at_a_time = threading.Lock()
        self._tallies: dict[str, list[_Tally]] = defaultdict(list)
        self._tables: WeakValueDictionary[tuple[AddressSpace, int, int], _Table] = WeakValueDictionary()

    def __call__(self, data: bytes) -> bytes:
        with self._one_at_a_time:
            if data not in self._rewritten:
                self._rewritten[data] = self._instrumented(data)
            return self._rewritten[data]

    def plugins(self, kernel: InstrumentedKernel, name: str, origin: int) -> list[Plugin]:
        for tally in self._tallies.get(name, ()):
            table = _Table(kernel.space, origin + tally.table, len(tally.pcs))
            if kernel.address - origin == tally.descriptor and table.holds(tally.pcs):
                shared = self._tables.setdefault((kernel.space, origin + tally.table, len(tally.pcs)), table)
                return [_Collector(shared, tally)]
        return []

    def of(self, kernel: str) -> dict[int, int]:
        """By PC in the original object. Kernels of one name in several objects are added up."""
        total: Counter[int] = Counter()
        tallies = self._tallies.get(kernel, [])
        for tally in [tally for tally in tallies if tally.counts.any()]:
            total.update(dict(zip(tally.pcs[tally.rows].tolist(), tally.counts.tolist(), strict=True)))
        return dict(sorted(total.items()))

    def _instrumented(self, data: bytes) -> bytes:
        try:
            result, blocks = msgpack.unpackb(stored("instrumented", [data], partial(self._packed, data)))
        except (BadCode, Refused) as error:
            self._warn(f"a code object runs without probes, so its blocks are not counted: {error}")
            return self._then(data)
        code = CodeObject(result := self._then(result))
        pcs = np.array(sorted({pc for own in blocks.values() for pc in own}), np.uint64)
        for table in (symbol.address for symbol in code.symbols if symbol.name == VARIABLE):
            for name, own in blocks.items():
                rows, counts = np.searchsorted(pcs, np.array(own, np.uint64)), np.zeros(len(own), np.uint64)
                self._tallies[name].append(
                    _Tally(code.kernels[name].descriptor_address, table, pcs, rows, counts)
                )
        return bytes(result)

    def _packed(self, data: bytes) -> bytes:
        code = CodeObject(data)
        self._on_status(f"instrumenting {len(code.kernels):,} kernels")
        try:
            return bytes(msgpack.packb(instrument_object(code)))
        finally:
            self._on_status("")


class _Table:
    """The counters of one loaded object. Kernels that call the same function share some."""

    def __init__(self, space: AddressSpace, address: int, rows: int) -> None:
        self._space, self._address, self._rows = space, address, rows
        self._collected = np.zeros(rows, np.uint64)
        self._dispatches = 0  # that are under way

    def holds(self, pcs: _Numbers) -> bool:
        rows = self._read()
        return rows is not None and np.array_equal(rows[:, 0], pcs)

    def begin(self) -> None:
        # Between dispatches, the object may have been loaded afresh at the same address.
        if not self._dispatches and (rows := self._read()) is not None:
            self._collected = rows[:, 1].copy()
        self._dispatches += 1

    def end(self, tally: _Tally) -> None:
        self._dispatches -= 1
        if (rows := self._read()) is not None:
            now = rows[tally.rows, 1]
            tally.counts[:] += now - self._collected[tally.rows]
            self._collected[tally.rows] = now

    def _read(self) -> _Numbers | None:
        try:
            data = self._space.read(self._address, self._rows * ROW.size)
        except BadAddress:
            return None
        return np.frombuffer(data, np.uint64).reshape(-1, 2)


class _Collector(Plugin, DispatchMonitor):
    """It only hears when dispatches begin and end. The counting is the GPU code's."""

    def __init__(self, table: _Table, tally: _Tally) -> None:
        self._table, self._tally = table, tally

    def begin(self, launch: Launch) -> DispatchMonitor:
        self._table.begin()
        return self

    def admit(self, workgroup: RunningWorkgroup) -> int:
        return 0

    def end(self, fault: Fault | None, is_cut_short: bool) -> Iterable[Fault]:
        self._table.end(self._tally)
        return ()
