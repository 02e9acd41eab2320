"""Gives dispatches to the engine, and keeps account of them by kernel name."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from rocjitsu.code.loaded import KernelNames
from rocjitsu.code.translation_mark import Mark, read_mark
from rocjitsu.engine.launch import DispatchStatus, Fault, FaultKind, Launch
from rocjitsu.engine.scheduling.timing import KernelClock, Timeout
from rocjitsu.engine.settings import wants_fast_paths
from rocjitsu.gpu.activity import Activity, Finding, KernelStats, RunningKernel
from rocjitsu.gpu.context import Context, SourceLines
from rocjitsu.hardware.models import Model, chip_for
from rocjitsu.isa.features import Target
from rocjitsu.memory.address_space import BadAddress

if TYPE_CHECKING:
    from rocjitsu.engine.engine import Engine, EngineContext
    from rocjitsu.engine.instrumentation import InstrumentedKernel, Plugin
    from rocjitsu.engine.scheduling.dispatch import Dispatch

# ROCr's own copy and fill shaders are bare code, with no symbols.
UNNAMED_KERNEL = "(unnamed)"


class Kernel(NamedTuple):
    stats: KernelStats
    origin: int  # the address that its PCs are counted from
    target: Target
    refusal: Mark | None = None


class Untranslated(Exception):
    """A launch that the target of the run's translation cannot take."""

    def __init__(self, kernel: Kernel, reason: str, pc: int | None = None) -> None:
        name, place = kernel.stats.name, "" if pc is None else f" at pc {pc:#x}"
        message = f"kernel {name} is refused for {kernel.target.name}{place}: {reason}"
        self.finding = Finding(FaultKind.ILLEGAL_INSTRUCTION, message, name, pc)


class Shaders:
    """The compute units of all the GPUs. Only the command processor's thread uses them."""

    def __init__(self, activity: Activity, timeout: float | None, translate_to: Target | None = None) -> None:
        self.activity = activity
        self.timeout = timeout
        self.translate_to = translate_to
        self.engines: dict[Target, Engine] = {}  # there are none in a dry run
        self.clock = KernelClock()

    def power_on(self, model: Model, threads: int) -> None:
        from rocjitsu.engine.engine import Engine

        chips = {model.target: model.chip}
        if self.translate_to:  # the program times itself by the clock that it was told of
            chips[self.translate_to] = replace(chip_for(self.translate_to), clock_mhz=model.chip.clock_mhz)
        for target, chip in chips.items():
            self.engines[target] = Engine(
                target,
                threads=threads,
                chip=chip,
                clock=self.clock,
                on_status=self.activity.set_status,
                fast_paths=wants_fast_paths(),
            )

    def power_off(self) -> None:
        for engine in self.engines.values():
            engine.close()


class Launcher:
    """Starts the kernels of one context."""

    def __init__(self, shaders: Shaders, context: Context) -> None:
        self._shaders = shaders
        self._context = context
        self._kernels: dict[int, Kernel] = {}
        self._engine_contexts: dict[Target, EngineContext] = {}
        self._names = KernelNames(context.space.read)
        # A kernel may be waiting for its process, which cannot answer while it is stopped.
        self._timeout = None if shaders.timeout is None else Timeout(shaders.timeout, context.is_held_up)

    def code_changed(self) -> None:
        self._kernels.clear()
        for engine_context in self._engine_contexts.values():
            engine_context.code_changed()

    def start(self, launch: Launch) -> "KernelRun | None":
        """Returns None if there is nothing to run. Raises Untranslated."""
        kernel = self._kernels.get(launch.descriptor) or self._identify(launch.descriptor)
        if kernel.refusal:
            raise Untranslated(kernel, kernel.refusal.refusal, kernel.refusal.pc or None)
        if launch.lds_bytes > (limit := kernel.target.lds_bytes):
            raise Untranslated(
                kernel, f"it is given {launch.lds_bytes:,} bytes of LDS, and the limit is {limit:,}"
            )
        kernel.stats.dispatches += 1
        engine = self._shaders.engines.get(kernel.target)
        if engine is None or 0 in launch.grid:
            return None
        if kernel.target not in self._engine_contexts:
            host = self._context.host
            self._engine_contexts[kernel.target] = engine.context(
                self._context.space, host.call, self._plugins, host.has_answered_calls
            )
        dispatch = self._engine_contexts[kernel.target].start(launch, self._timeout)
        return KernelRun(self._shaders, kernel, launch, dispatch)

    def _plugins(self, loaded: "InstrumentedKernel") -> "Sequence[Plugin]":
        kernel = self._kernels[loaded.address]
        return self._context.checker.plugins(loaded, kernel.stats.name, kernel.origin)

    def _identify(self, descriptor: int) -> Kernel:
        space = self._context.space
        region = space.find(descriptor)
        if region is None:
            raise BadAddress(descriptor)
        name, origin = self._names.locate(descriptor, region.start) or (UNNAMED_KERNEL, descriptor)
        kernel = Kernel(self._shaders.activity.stats_of(name), origin, self._context.model.target)
        if target := self._shaders.translate_to:
            mark = read_mark(space.read, descriptor)
            if mark or name != UNNAMED_KERNEL:
                mark = mark or Mark("its code object was not translated when it was loaded")
                kernel = kernel._replace(target=target, refusal=mark if mark.refusal else None)
            kernel.stats.executed_on = None if kernel.refusal else kernel.target.name
        self._kernels[descriptor] = kernel
        return kernel


class KernelRun:
    """A dispatch that is under way."""

    __slots__ = ("_dispatch", "_kernel", "_launch", "_shaders", "_started")

    def __init__(self, shaders: Shaders, kernel: Kernel, launch: Launch, dispatch: "Dispatch") -> None:
        self._shaders = shaders
        self._kernel = kernel
        self._launch = launch
        self._dispatch = dispatch
        self._started = shaders.clock.seconds()

    @property
    def name(self) -> str:
        return self._kernel.stats.name

    def details(self) -> dict[str, object]:
        launch = self._launch
        return {
            "workgroups": launch.workgroups,
            "workgroup_size": launch.workgroup,
            "lds_bytes": launch.lds_bytes,
            "scratch_bytes": launch.scratch_bytes,
            "wave_instructions": self._dispatch.wave_instructions,
        }

    @property
    def fault(self) -> Fault:
        assert self._dispatch.fault
        return self._dispatch.fault

    def advance(self) -> DispatchStatus:
        dispatch, shaders = self._dispatch, self._shaders
        progress = dispatch.advance()
        seconds = shaders.clock.seconds() - self._started
        if progress is DispatchStatus.RUNNING or progress is DispatchStatus.WAITING:
            name, started = self._kernel.stats.name, dispatch.workgroups_started
            shaders.activity.running = RunningKernel(name, seconds, started, dispatch.workgroups)
        else:
            self._settle(seconds)
        return progress

    def interrupt(self) -> None:
        self._dispatch.interrupt()

    def abandon(self) -> None:
        self._dispatch.abandon()
        self._settle(self._shaders.clock.seconds() - self._started)

    def findings(self, source_lines: SourceLines) -> list[Finding]:
        """What the checks found, and then the fault that ended the dispatch, if one did."""
        dispatch, (stats, origin, *_) = self._dispatch, self._kernel
        faults = [*dispatch.findings, dispatch.fault] if dispatch.fault else dispatch.findings
        return [Finding.of(fault, stats.name, origin, partial(source_lines, origin)) for fault in faults]

    def _settle(self, seconds: float) -> None:
        stats = self._kernel.stats
        stats.seconds += seconds
        stats.wave_instructions += self._dispatch.wave_instructions
        self._shaders.activity.running = None
