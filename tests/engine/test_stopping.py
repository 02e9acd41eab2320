"""A timeout or an interruption ends a dispatch whatever it is doing, and compiling is not counted."""

import errno
import threading
import time

import numpy as np
import pytest

from rocjitsu.engine.engine import Engine
from rocjitsu.engine.launch import DispatchStatus, FaultKind, Launch
from rocjitsu.engine.native.library import RoutineLibrary
from rocjitsu.engine.scheduling import timing
from rocjitsu.engine.scheduling.timing import Timeout
from rocjitsu.hardware.models import find_model
from rocjitsu.isa.targets import GFX942
from rocjitsu.memory.address_space import OwnerGone, Region
from support.bench import Bench

REMOTE = 0x5000_0000
ENDLESS = "again: v_add_u32 v1, 1, v1 \n v_xor_b32 v2, v1, v2 \n s_branch again"
ACCESSES = {
    "load": "global_load_dword v2, v1, s[8:9]",
    "store": "global_store_dword v1, v0, s[8:9]",
    "atomic": "global_atomic_add v1, v0, s[8:9]",
}
each_access = pytest.mark.parametrize("access", ACCESSES.values(), ids=ACCESSES)


class Remote:
    """Zeros in another process. `on_access` gets the number of each access."""

    def __init__(self, on_access=lambda number: None):
        self.accesses, self._on_access = 0, on_access

    def read(self, address, size):
        self.write(address, b"")
        return bytes(size)

    def write(self, address, data):
        self.accesses += 1
        self._on_access(self.accesses)

    def compare_and_swap(self, address, size, expected, desired):
        self.write(address, b"")
        return expected


@pytest.fixture
def bench():
    """A bench that keeps the memory of the test's dispatches alive."""
    return Bench()


def on_remote_memory(bench, body, remote):
    bench.space.map(Region(REMOTE, 4096, 0, remote=remote))
    prologue = "s_load_dwordx2 s[8:9], s[0:1], 0 \n v_lshlrev_b32 v1, 6, v0 \n"
    return bench.start(bench.load(prologue + body), REMOTE)


def outcome(dispatch):
    while (status := dispatch.advance()) in (DispatchStatus.RUNNING, DispatchStatus.WAITING):
        pass
    return status


def start_on_new_engine(bench, source, timeout, threads=1, workgroups=1, **options):
    context = Engine(GFX942, threads=threads, **options).context(bench.space)
    launch = Launch(bench.load(source), (64 * workgroups, 1, 1), (64, 1, 1), bench.place(np.zeros(8)))
    return context.start(launch, timeout)


@each_access
def test_a_slice_of_a_kernel_on_remote_memory_is_short(bench, access):
    remote = Remote()
    assert (
        on_remote_memory(bench, f"again: {access} \n s_branch again", remote).advance()
        is DispatchStatus.RUNNING
    )
    assert 0 < remote.accesses < 1000


@each_access
def test_a_timeout_ends_a_long_row_of_remote_accesses(bench, access):
    remote = Remote(lambda number: number == 100 and dispatch.time_out(1))
    dispatch = on_remote_memory(bench, f"{access}\n" * 100 + "s_endpgm", remote)
    assert outcome(dispatch) is DispatchStatus.FAULTED
    assert dispatch.fault.kind is FaultKind.TIMEOUT
    assert dispatch.fault.instruction.startswith(access)
    assert remote.accesses <= 128


@each_access
@pytest.mark.parametrize(
    ("error", "status"),
    [
        (OwnerGone(errno.ESRCH, ""), DispatchStatus.ABANDONED),
        (OSError(errno.EFAULT, ""), DispatchStatus.FAULTED),
    ],
    ids=["process gone", "memory gone"],
)
def test_remote_memory_that_fails_is_a_fault_only_while_its_process_lives(bench, access, error, status):
    def fail(number):
        raise error

    dispatch = on_remote_memory(bench, f"{access} \n s_endpgm", Remote(fail))
    assert outcome(dispatch) is status
    assert (dispatch.fault is None) == (status is DispatchStatus.ABANDONED)


@pytest.fixture
def stuck_promotion(monkeypatch):
    """The compiler takes until the test's end for a trace. The event says that it has begun."""
    begun, released = threading.Event(), threading.Event()
    load, is_cached = RoutineLibrary._load, RoutineLibrary.is_cached

    def slowly(library, wanted):
        if wanted.writer == "trace_handler":
            begun.set()
            released.wait()
        return load(library, wanted)

    monkeypatch.setattr(RoutineLibrary, "_load", slowly)
    monkeypatch.setattr(
        RoutineLibrary, "is_cached", lambda *what: what[1].writer != "trace_handler" and is_cached(*what)
    )
    yield begun
    released.set()


@pytest.mark.parametrize("threads", [1, 3])
def test_a_timeout_does_not_wait_for_a_promotion(bench, stuck_promotion, threads):
    dispatch = start_on_new_engine(bench, ENDLESS, Timeout(0.2), threads, workgroups=4, promote_after=0)
    assert outcome(dispatch) is DispatchStatus.FAULTED
    assert dispatch.fault.kind is FaultKind.TIMEOUT and stuck_promotion.is_set()


@pytest.mark.parametrize("threads", [1, 3])
def test_an_interruption_does_not_wait_for_a_promotion(bench, stuck_promotion, threads):
    dispatch = start_on_new_engine(bench, ENDLESS, None, threads, workgroups=4, promote_after=0)
    threading.Thread(target=lambda: stuck_promotion.wait() and dispatch.interrupt()).start()
    assert outcome(dispatch) is DispatchStatus.ABANDONED
    assert dispatch.fault is None


def test_an_interruption_ends_a_series_of_first_compiles(bench, monkeypatch):
    source = "v_add_u32 v1, 1, v1 \n v_xor_b32 v2, v1, v2 \n v_not_b32 v3, v2 \n s_endpgm"
    dispatch, loaded, load = start_on_new_engine(bench, source, None), [], RoutineLibrary._load

    def interrupted(library, wanted):
        loaded.extend(form.name for form in wanted.arguments if wanted.writer == "general_handler")
        if "v_add_u32" in loaded:
            dispatch.interrupt()
        return load(library, wanted)

    monkeypatch.setattr(RoutineLibrary, "_load", interrupted)
    assert outcome(dispatch) is DispatchStatus.ABANDONED
    assert loaded[-1] == "v_add_u32"


class Time:
    """Stands in for the time module. Each sleep takes the next of some lengths."""

    def __init__(self, monkeypatch, lengths=()):
        self.now, self._lengths, self.has_run_out = 0.0, iter(lengths), threading.Event()
        monkeypatch.setattr(timing, "time", self)

    def perf_counter(self):
        return self.now

    def sleep(self, _):
        if (length := next(self._lengths, None)) is None:
            self.has_run_out.set()
            time.sleep(0.001)
        else:
            self.now += length


@pytest.mark.parametrize("threads", [1, 3])
def test_compiling_is_not_counted_on_any_thread(bench, monkeypatch, threads):
    fake, load, clock = Time(monkeypatch), RoutineLibrary._load, timing.KernelClock()
    source = "s_mov_b32 s5, 999999 \n again: s_sub_u32 s5, s5, 1 \n s_cbranch_scc0 again \n s_endpgm"
    dispatch = start_on_new_engine(bench, source, None, threads, workgroups=6, clock=clock)
    readings = []

    def slowly(library, wanted):
        if wanted.writer == "general_handler":
            fake.now += 100
            readings.append(clock.seconds())
        return load(library, wanted)

    monkeypatch.setattr(RoutineLibrary, "_load", slowly)
    assert outcome(dispatch) is DispatchStatus.FINISHED
    assert readings and set(readings) == {0} and clock.seconds() == 0


@pytest.mark.parametrize(
    ("ticks", "is_suspended", "rings"),
    [
        ([0.05] * 21, False, True),
        ([0.05] * 19, False, False),
        ([60] * 3, False, False),
        ([0.05] * 99, True, False),
    ],
    ids=["overdue", "in time", "emulator stopped", "application stopped"],
)
def test_a_timeout_counts_only_time_in_which_all_is_running(monkeypatch, ticks, is_suspended, rings):
    fake, rung = Time(monkeypatch, ticks), threading.Event()
    watchdog = timing.Watchdog(timing.KernelClock())
    alarm = watchdog.set(Timeout(1, lambda: is_suspended), rung.set)
    fake.has_run_out.wait()
    watchdog.cancel(alarm)
    assert rung.is_set() == rings


def test_a_kernels_own_clocks_do_not_count_compiling(bench, monkeypatch):
    fake, load, readings = Time(monkeypatch), RoutineLibrary._load, np.zeros(4, np.uint64)
    fake.now = 5.0

    def slowly(library, wanted):
        fake.now += 100
        return load(library, wanted)

    context = Engine(GFX942, chip=find_model("mi300x").chip).context(bench.space)
    monkeypatch.setattr(RoutineLibrary, "_load", slowly)
    source = """
        s_load_dwordx2 s[8:9], s[0:1], 0
        s_memtime s[12:13]
        s_memrealtime s[14:15]
        s_branch 0
        s_not_b32 s5, s5
        s_memtime s[16:17]
        s_memrealtime s[18:19]
        s_store_dwordx4 s[12:15], s[8:9], 0
        s_store_dwordx4 s[16:19], s[8:9], 16
        s_endpgm
    """
    arguments = bench.place(np.array([bench.place(readings)], np.uint64))
    assert (
        outcome(context.start(Launch(bench.load(source), (1, 1, 1), (1, 1, 1), arguments)))
        is DispatchStatus.FINISHED
    )
    assert list(readings) == [5 * 2_100_000_000, 5 * 100_000_000] * 2


def test_a_dispatch_that_is_abandoned_is_not_blamed_for_its_time(bench):
    dispatch = bench.start(bench.load(ENDLESS))
    dispatch.advance()
    dispatch.time_out(1)
    dispatch.abandon()
    assert dispatch.fault is None


def test_a_dispatch_that_helpers_have_finished_is_not_late(bench):
    dispatch = bench.start(bench.load("s_endpgm"))
    assert not dispatch._help() or not dispatch._help()
    dispatch.time_out(1)
    assert dispatch.advance() is DispatchStatus.FINISHED
