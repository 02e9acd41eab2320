"""Repeats a launch that was short the last time, without the bookkeeping that a long dispatch needs."""

import ctypes

from rocjitsu.engine.abi.state import StopReason
from rocjitsu.engine.instrumentation import DispatchMonitor
from rocjitsu.engine.launch import Launch, LaunchAddresses
from rocjitsu.engine.scheduling.dispatch import WORTH_A_HELPER, Dispatch, serials
from rocjitsu.engine.scheduling.kernel import RunnableKernel
from rocjitsu.engine.scheduling.residency import USUAL_SLICE
from rocjitsu.engine.scheduling.timing import Timeout
from rocjitsu.engine.scheduling.workers import Workers
from rocjitsu.engine.scheduling.workgroups import ProcessResources

_ENDED = int(StopReason.ENDED)


def _go_on_without(_compilation: object) -> None:
    """Short launches gain too little from faster code to wait for it."""


class ShortLaunch:
    """A kernel and a shape that one resident is expected to finish within a time slice.

    That slice compiles nothing and soon ends, so it needs no way to be interrupted and no alarm. For that to
    hold, the kernel's plugins may only count: they must ask nothing of Python, and find nothing.
    """

    def __init__(
        self,
        workers: Workers,
        process: ProcessResources,
        kernel: RunnableKernel,
        launch: Launch,
        timeout: Timeout | None,
    ) -> None:
        self._workers, self._process, self._kernel = workers, process, kernel
        self._launch, self._timeout = launch, timeout
        self._geometry, self._state = kernel.new_state(launch)
        self._address = ctypes.addressof(self._state)

    def run(self, addresses: LaunchAddresses) -> int | Dispatch:
        """Run the launch to its end, and give its count of wave instructions. Raises BadAddress.

        If it is not short this time, a dispatch goes on with it, and this object must not be used again.
        """
        workers, process, kernel, state = self._workers, self._process, self._kernel, self._state
        process.space.slices.add(token := object())
        regions = process.space.table()
        try:
            kernel.prepare(state, next(serials), regions, addresses)
            monitors = self._begin_monitors(addresses) if kernel.plugins else ()
            resident = workers.take_resident()
            resident.work_for(process, state, self._geometry, monitors)
            outcome = kernel.run_workgroups(resident.address, self._address, USUAL_SLICE)
        finally:
            process.space.slices.remove(token)
        executed: int = resident.state.executed
        if outcome != _ENDED or executed > WORTH_A_HELPER:
            dispatch = Dispatch(
                workers, process, kernel, self._geometry, state, regions, monitors, self._timeout
            )
            dispatch.take_over(resident, outcome)
            return dispatch
        process.placement.release(resident)
        workers.return_resident(resident)
        for monitor in monitors:
            monitor.end(None, False)
        kernel.promoter.account(executed, _go_on_without)
        return executed

    def _begin_monitors(self, addresses: LaunchAddresses) -> list[DispatchMonitor]:
        descriptor, grid, workgroup, _, lds_bytes, scratch_bytes = self._launch[:6]
        launch = Launch(descriptor, grid, workgroup, addresses[0], lds_bytes, scratch_bytes, *addresses[1:])
        return [plugin.begin(launch) for plugin in self._kernel.plugins]
