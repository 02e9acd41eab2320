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
_PC, _COUNT = 0, 1  # The columns of a table of counters.


class _KernelTotals(NamedTuple):
    """The block counts of one kernel of one code object, wherever and however often that is loaded."""

    descriptor: int  # Its address in the instrumented object.
    table: int  # The address there of the object's table of counters.
    pcs: _Numbers  # The PC in each row of that table.
    rows: NDArray[np.intp]  # The rows of the blocks that the kernel can reach.
    counts: _Numbers  # The total so far for each of `rows`.


class BlockCounts:
    """A rewriter of code objects that adds a counter to each block, and the totals of those counters."""

    def __init__(
        self,
        warn: Callable[[str], None],
        then: Callable[[bytes], bytes] | None = None,
        on_status: Callable[[str], None] = lambda text: None,
    ) -> None:
        """`then` is a second rewriter, which gets the instrumented code and must keep its symbols."""
        self._on_status = on_status
        self._warn, self._then = warn, then or bytes
        self._rewritten: dict[bytes, bytes] = {}  # Each process and each GPU loads a library again.
        self._lock = threading.Lock()
        self._totals: dict[str, list[_KernelTotals]] = defaultdict(list)
        self._tables: WeakValueDictionary[tuple[AddressSpace, int, int], _LoadedTable] = WeakValueDictionary()

    def __call__(self, data: bytes) -> bytes:
        with self._lock:
            if data not in self._rewritten:
                self._rewritten[data] = self._rewrite(data)
            return self._rewritten[data]

    def plugins(self, kernel: InstrumentedKernel, name: str, origin: int) -> list[Plugin]:
        """The plugin that collects a loaded kernel's counts, if the kernel was instrumented."""
        for totals in self._totals.get(name, ()):
            key = (kernel.space, origin + totals.table, len(totals.pcs))
            table = _LoadedTable(*key)
            if kernel.address - origin == totals.descriptor and table.has_rows_for(totals.pcs):
                return [_BlockCountPlugin(self._tables.setdefault(key, table), totals)]
        return []

    def of(self, kernel: str) -> dict[int, int]:
        """A kernel's counts, by PC in the original object. Kernels of one name are added up."""
        counts: Counter[int] = Counter()
        for totals in self._totals.get(kernel, []):
            if totals.counts.any():
                pcs = totals.pcs[totals.rows].tolist()
                counts.update(dict(zip(pcs, totals.counts.tolist(), strict=True)))
        return dict(sorted(counts.items()))

    def _rewrite(self, data: bytes) -> bytes:
        try:
            packed = stored("instrumented", [data], partial(self._instrument_and_pack, data))
            instrumented, blocks_by_kernel = msgpack.unpackb(packed)
        except (BadCode, Refused) as error:
            self._warn(f"a code object runs without probes, so its blocks are not counted: {error}")
            return self._then(data)
        code = CodeObject(result := self._then(instrumented))
        pcs = np.array(sorted({pc for blocks in blocks_by_kernel.values() for pc in blocks}), np.uint64)
        for table in (symbol.address for symbol in code.symbols if symbol.name == VARIABLE):
            for name, blocks in blocks_by_kernel.items():
                descriptor = code.kernels[name].descriptor_address
                rows = np.searchsorted(pcs, np.array(blocks, np.uint64))
                counts = np.zeros(len(blocks), np.uint64)
                self._totals[name].append(_KernelTotals(descriptor, table, pcs, rows, counts))
        return bytes(result)

    def _instrument_and_pack(self, data: bytes) -> bytes:
        code = CodeObject(data)
        self._on_status(f"instrumenting {len(code.kernels):,} kernels")
        try:
            return bytes(msgpack.packb(instrument_object(code)))
        finally:
            self._on_status("")


class _LoadedTable:
    """The counters of one loaded object, in GPU memory. Kernels that call the same function share some."""

    def __init__(self, space: AddressSpace, address: int, rows: int) -> None:
        self._space, self._address, self._rows = space, address, rows
        self._collected = np.zeros(rows, np.uint64)  # How much of each counter is in some total already.
        self._running_dispatches = 0

    def has_rows_for(self, pcs: _Numbers) -> bool:
        rows = self._read()
        return rows is not None and np.array_equal(rows[:, _PC], pcs)

    def begin_dispatch(self) -> None:
        # Between dispatches, the object may have been loaded afresh at the same address.
        if not self._running_dispatches and (rows := self._read()) is not None:
            self._collected = rows[:, _COUNT].copy()
        self._running_dispatches += 1

    def end_dispatch(self, totals: _KernelTotals) -> None:
        """Add to a kernel's totals what its counters have gained."""
        self._running_dispatches -= 1
        if (rows := self._read()) is not None:
            now = rows[totals.rows, _COUNT]
            totals.counts[:] += now - self._collected[totals.rows]
            self._collected[totals.rows] = now

    def _read(self) -> _Numbers | None:
        try:
            data = self._space.read(self._address, self._rows * ROW.size)
        except BadAddress:
            return None
        return np.frombuffer(data, np.uint64).reshape(-1, 2)


class _BlockCountPlugin(Plugin, DispatchMonitor):
    """Reads the counters around each dispatch. It needs no callbacks, since the GPU's code counts."""

    def __init__(self, table: _LoadedTable, totals: _KernelTotals) -> None:
        self._table, self._totals = table, totals

    def begin(self, launch: Launch) -> DispatchMonitor:
        self._table.begin_dispatch()
        return self

    def admit(self, workgroup: RunningWorkgroup) -> int:
        return 0

    def end(self, fault: Fault | None, is_cut_short: bool) -> Iterable[Fault]:
        self._table.end_dispatch(self._totals)
        return ()
