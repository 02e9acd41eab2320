"""One running kernel: its workgroups, spread over groups and threads, one slice of time after another."""

import ctypes
import itertools
import queue
import threading
from collections import deque
from contextlib import suppress

from rocjitsu.engine import faults
from rocjitsu.engine.address_space import BadAddress
from rocjitsu.engine.geometry import geometry
from rocjitsu.engine.groups import Group, Process
from rocjitsu.engine.kernel import Kernel
from rocjitsu.engine.launch import Fault, FaultKind, Launch, Progress
from rocjitsu.engine.state import DispatchState, Exit
from rocjitsu.engine.translation import Place
from rocjitsu.engine.workers import Workers

_SLICE = 300_000  # instructions
_LONGEST_SLICE = 4 * _SLICE  # while workgroups keep ending, so that threads seldom meet at the GIL
_WORTH_A_HELPER = 10_000  # instructions that take about as long as waking a thread
_PATIENCE = 0.002  # seconds to wait for helpers before other queues get a turn

_serials = itertools.count(1)


class Dispatch:
    def __init__(self, workers: Workers, process: Process, kernel: Kernel, launch: Launch) -> None:
        self._workers, self._process, self._kernel = workers, process, kernel
        scratch_bytes = max(launch.scratch_bytes, kernel.descriptor.scratch_bytes)
        self._geometry = geometry(
            launch.grid, launch.workgroup, launch.lds_bytes, scratch_bytes, kernel.lanes, workers.threads
        )
        self.workgroups = self._geometry.workgroups
        self.wave_instructions = 0
        self.workgroups_started = 0
        self.fault: Fault | None = None
        self.findings: list[Fault] = []  # of its watchers, once it has ended

        self._regions = process.space.table()
        self._state = state = DispatchState.copy_of(self._geometry.state)
        self._address = ctypes.addressof(state)
        state.serial = next(_serials)
        state.regions, state.region_count = self._regions.address, self._regions.rows
        kernel.prepare(state, launch)
        self._watches = [watcher.begin(launch) for watcher in kernel.watchers]  # until they have ended

        self._lock = threading.Lock()
        self._slices_ended: queue.SimpleQueue[None] = queue.SimpleQueue()  # on helper threads
        self._paused: deque[Group] = deque()
        self._slice = _SLICE
        self._running = 0
        self._helpers = 0
        self._stalls = 0  # each lets one more workgroup become resident
        self._sleepers = 0  # slices in a row that ended with every wave asleep
        self._given_up: list[tuple[int, int]] = []  # workgroups that a stalled group had claimed
        self._stopping = False
        self._error: BaseException | None = None

    def advance(self) -> Progress:
        """Run for one slice on this thread."""
        if self._helpers < self._workers.threads - 1 and self._is_worth_helping():
            self._recruit()
        if not self._run_slice() and self._running:
            self._await_a_helper()
        return self._progress()

    def abort(self, kind: FaultKind, cause: str) -> None:
        self._stop()
        if self.fault is None:
            self.fault = faults.while_running(self._kernel, self._paused, kind, cause)
        self._release_paused()
        self._end_watches()

    def _progress(self) -> Progress:
        if self._stopping:
            self._stop()
            self._release_paused()
            if self._error:
                raise self._error
            self._end_watches()
            return Progress.FAULTED
        with self._lock:
            if self._running or self._paused or self._has_unstarted():
                all_asleep = self._sleepers > len(self._paused) + self._running
                return Progress.WAITING if all_asleep and not self._may_admit() else Progress.RUNNING
        self._kernel.instructions_per_workgroup = self.wave_instructions / max(self.workgroups, 1)
        self._end_watches()
        return Progress.FINISHED

    def _end_watches(self) -> None:
        while self._watches:
            self.findings += self._watches.pop(0).end(self.fault)

    def _stop(self) -> None:
        with self._lock:
            self._stopping = True
        while self._running:
            self._await_a_helper()

    def _await_a_helper(self) -> None:
        with suppress(queue.Empty):
            self._slices_ended.get(timeout=_PATIENCE)

    def _release_paused(self) -> None:
        while self._paused:
            group = self._paused.pop()
            group.state.next_workgroup = group.state.claimed_until
            self._workers.return_group(group)

    def _is_worth_helping(self) -> bool:
        usual = self._kernel.instructions_per_workgroup
        is_long = usual is None or max(usual * self.workgroups, self.wave_instructions) > _WORTH_A_HELPER
        return is_long and self.workgroups > 1

    def _recruit(self) -> None:
        with self._lock:
            unstarted = self.workgroups - self.workgroups_started if self._has_unstarted() else 0
            useful = unstarted + len(self._paused) + self._running - 1
            recruits = max(min(useful, self._workers.threads - 1) - self._helpers, 0)
            self._helpers += recruits
        for _ in range(recruits):
            self._workers.enlist(self._help)

    def _help(self) -> bool:
        # Waves that are asleep need no second thread to watch them.
        stays = self._run_slice() and not self._sleepers
        with self._lock:
            self._helpers -= not stays
        if self._slices_ended.empty():
            self._slices_ended.put(None)
        return stays

    def _has_unstarted(self) -> bool:
        return self._state.unclaimed < self.workgroups or bool(self._given_up)

    def _may_admit(self) -> bool:
        most = max(self._workers.resident_waves // self._geometry.waves, self._workers.threads)
        return self._has_unstarted() and len(self._paused) + self._running < most

    def _run_slice(self) -> bool:
        """Say whether there was anything to run."""
        with self._lock:
            if self._stopping:
                return False
            if (self._stalls or not self._paused) and self._may_admit():
                group, executed, started = self._admit(), 0, 0
            elif self._paused:
                group = self._paused.popleft()
                executed, started = group.state.executed, group.state.started
            else:
                return False
            self._running += 1
        try:
            outcome = self._run(group)
            self._kernel.promoter.account(group.state.executed - executed)
        except BaseException as error:  # it is raised again on the thread that advances the dispatch
            outcome, self._error = Exit.FAULTED, error
        with self._lock:
            self.wave_instructions += group.state.executed - executed
            self.workgroups_started += group.state.started - started
            self._put_aside(group, outcome, stalled=outcome == Exit.ASLEEP or group.state.started == started)
            self._running -= 1
        return True

    def _admit(self) -> Group:
        self._stalls = max(self._stalls - 1, 0)
        group = self._workers.take_group()
        group.process = self._process
        if self._watches:
            group.come_under(self._watches)
        if self._geometry.scratch_bytes:
            group.provide_scratch(self._geometry.scratch_bytes)
        if self._given_up:
            group.state.next_workgroup, group.state.claimed_until = self._given_up.pop(0)
            group.state.executed = group.state.started = 0  # it may have worked for this dispatch before
        return group

    def _run(self, group: Group) -> int:
        kernel = self._kernel
        while (outcome := kernel.run_group(group.address, self._address, self._slice)) == Exit.UNTRANSLATED:
            wave = group.wave(group.state.turn)
            try:
                wave.resume = kernel.translation.block_at(Place(wave.wanted_pc, wave.mode)).address
            except BadAddress:
                break
            self._state.entry = kernel.translation.entrance()
            kernel.promoter.account(0)
        if self._watches and group.error and outcome <= Exit.ENDED:
            raise RuntimeError("a watcher failed") from group.error
        if outcome > Exit.ENDED:
            fault = faults.after_exit(kernel, group, Exit(outcome))
            self.fault = self.fault or fault
        return int(outcome)

    def _put_aside(self, group: Group, outcome: int, stalled: bool) -> None:
        self._slice = _SLICE if stalled else min(2 * self._slice, _LONGEST_SLICE)
        self._sleepers = self._sleepers + 1 if outcome == Exit.ASLEEP else 0
        if outcome == Exit.ENDED:
            self._workers.return_group(group)
            return
        self._paused.append(group)
        self._stopping |= outcome > Exit.ENDED
        if stalled:
            self._stalls += 1
            state = group.state
            if state.next_workgroup < state.claimed_until:
                self._given_up.append((state.next_workgroup, state.claimed_until))
                self._given_up.sort()
                state.claimed_until = state.next_workgroup
