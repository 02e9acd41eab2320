"""The base class of `torch.cuda.CUDAGraph`, on HIP's graphs."""

import ctypes
import dataclasses
import warnings
import weakref
from typing import Self

import torch

from rocjitsu_torch import hip, library, waiting
from rocjitsu_torch.runtime import pools
from rocjitsu_torch.runtime.pools import PoolId
from rocjitsu_torch.runtime.refusals import not_supported

_CAPTURE_MODES = {"global": 0, "thread_local": 1, "relaxed": 2}
_VERBOSE_DOT = 1


@dataclasses.dataclass
class CapturedGenerator:
    """A graph's kernels read the generator's key and counter from the GPU, where each replay puts them."""

    generator: torch.Generator
    key_and_counter: torch.Tensor
    drawn: int = 0

    def prepare_replay(self) -> None:
        self.key_and_counter.record_stream(torch.cuda.current_stream())  # it belongs to the default stream
        offset = self.generator.get_offset()
        for place, word in zip(self.key_and_counter, (self.generator.initial_seed(), offset), strict=True):
            place.fill_(ctypes.c_int64(word).value)
        self.generator.set_offset(offset + self.drawn)


@dataclasses.dataclass
class _Capture:
    """A stream capture, with the graph and the executable that are made from it."""

    id: int
    stream: torch._C.Stream
    pool: PoolId
    graph: int = 0
    executable: int = 0
    generators: dict[int, CapturedGenerator] = dataclasses.field(default_factory=dict)

    def destroy_graph(self) -> None:
        hip.destroy("hipGraphDestroy", self.graph)
        self.graph = 0

    def destroy_executable(self) -> None:
        hip.destroy("hipGraphExecDestroy", self.executable)
        self.executable = 0

    def destroy(self) -> None:
        self.destroy_executable()
        self.destroy_graph()
        pools.release(self.stream.device_index, self.pool)


_underway: dict[int, "GraphBase"] = {}


class GraphBase:
    _keeps_graph: bool
    _is_debugged = False
    _capture: _Capture | None = None

    def __new__(cls, keep_graph: bool = False) -> Self:
        graph = super().__new__(cls)
        graph._keeps_graph = keep_graph
        return graph

    def capture_begin(self, pool: PoolId | None = None, capture_error_mode: str = "global") -> None:
        stream = torch.cuda.current_stream()
        if capture_error_mode not in _CAPTURE_MODES:
            raise RuntimeError(
                f"Unknown capture error mode. Expected `global`, `thread_local`, or `relaxed`,"
                f" got {capture_error_mode}"
            )
        if self._capture:
            raise RuntimeError(
                "This CUDAGraph instance already owns a captured graph. Create a new instance."
            )
        if stream == torch.cuda.default_stream():
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        hip.call("hipStreamBeginCapture", stream.stream_id, _CAPTURE_MODES[capture_error_mode])
        capture = self._capture = _Capture(_current_capture(), stream, pool or pools.new_for_graph())
        pools.enter(stream.device_index, capture.pool, capture.id)
        self._destroy = weakref.finalize(self, capture.destroy)
        self._destroy.atexit = False
        _underway[capture.id] = self

    def capture_end(self) -> None:
        """From PyTorch 2.14, the subclass takes these steps itself."""
        self.capture_end_pre()
        if not self._keeps_graph:
            self._instantiate(self._finished("capture_end"))
        self.capture_end_post()

    def capture_end_pre(self) -> None:
        capture = self._capture
        if capture is None or capture.id not in _underway:
            raise RuntimeError("capture_end() needs a capture_begin() before it.")
        if torch.cuda.current_stream() != capture.stream:
            raise RuntimeError("Capture must end on the same stream it began on.")
        graph = ctypes.c_uint64()
        try:
            hip.call("hipStreamEndCapture", capture.stream.stream_id, ctypes.byref(graph))
            waiting.raise_if_invalidated(capture.id)
        except torch.AcceleratorError:
            hip.destroy("hipGraphDestroy", graph.value)
            _abandon_if_still_capturing(capture.stream)
            raise
        finally:
            del _underway[capture.id]
            pools.leave(capture.stream.device_index, capture.pool, capture.id)
        capture.graph = graph.value
        nodes = ctypes.c_size_t()
        hip.call("hipGraphGetNodes", capture.graph, None, ctypes.byref(nodes))
        if not nodes.value:
            warnings.warn("The CUDA Graph is empty: it may be captured on the wrong stream.", stacklevel=1)

    def capture_end_post(self) -> None:
        if not self._keeps_graph and not self._is_debugged:
            self._finished("capture_end").destroy_graph()

    @property
    def _has_graph_exec(self) -> bool:
        return bool(self._capture and self._capture.executable)

    def instantiate(self) -> None:
        capture = self._finished("instantiate")
        if not capture.graph:
            raise RuntimeError("instantiate() is intended to be called by the user only when keep_graph=true")
        self._instantiate(capture)

    def replay(self) -> None:
        capture = self._finished("replay")
        if not capture.executable:
            self._instantiate(capture)
        with torch.cuda.device(capture.stream.device_index):
            if capture.generators:
                waiting.refuse_in_capture("replaying a graph that draws random numbers")
            for generator in capture.generators.values():
                generator.prepare_replay()
            with hip.activity(library.Activity.KERNEL, "hipGraphLaunch"):
                hip.call("hipGraphLaunch", capture.executable, hip.current_stream())

    def reset(self) -> None:
        if self._capture:
            self._destroy()
            self._capture = None

    def pool(self) -> PoolId:
        return self._finished("pool").pool

    def pools(self) -> list[PoolId]:
        return [self.pool()]

    def register_generator_state(self, generator: torch.Generator) -> None:
        """A capture finds its generators as they are used."""

    def enable_debug_mode(self) -> None:
        self._is_debugged = True

    def debug_dump(self, debug_path: str) -> None:
        if graph := self._finished("debug_dump").graph:
            hip.call("hipGraphDebugDotPrint", graph, str(debug_path), _VERBOSE_DOT)
        else:
            warnings.warn("debug_dump() needs enable_debug_mode() before the capture", stacklevel=1)

    def raw_cuda_graph(self) -> int:
        if not self._keeps_graph:
            raise RuntimeError("You cannot access the raw cudaGraph_t instance without keep_graph=true")
        return self._finished("raw_cuda_graph").graph

    def raw_cuda_graph_exec(self) -> int:
        if not (executable := self._finished("raw_cuda_graph_exec").executable):
            raise RuntimeError("You cannot access the raw cudaGraphExec_t instance before instantiate()")
        return executable

    @staticmethod
    def get_currently_capturing_graph() -> "GraphBase":
        if (graph := _underway.get(_current_capture())) is None:
            raise RuntimeError("The current stream is not capturing a CUDAGraph.")
        return graph

    def begin_capture_to_if_node(self, predicate: torch.Tensor) -> None:
        raise not_supported("conditional nodes of a graph")

    def _finished(self, method: str) -> _Capture:
        if not self._capture or not (self._capture.graph or self._capture.executable):
            raise RuntimeError(f"Called CUDAGraph::{method} without a preceding successful capture.")
        return self._capture

    @staticmethod
    def _instantiate(capture: _Capture) -> None:
        capture.destroy_executable()
        with torch.cuda.device(capture.stream.device_index):
            capture.executable = hip.create("hipGraphInstantiate", capture.graph, None, None, 0)


def _abandon_if_still_capturing(stream: torch._C.Stream) -> None:
    """HIP 6 never ends a capture that it has invalidated, so each later one on that stream would fail."""
    if library.ask("capture_of", stream.stream_id):
        library.call("remove_stream_from_pool", stream.stream_id)
        if torch.cuda.graph.default_capture_stream == stream:
            torch.cuda.graph.default_capture_stream = None
        torch.cuda.set_stream(torch.cuda.default_stream(stream.device))


def is_underway(capture: int) -> bool:
    return capture in _underway


def captured(generator: torch.Generator) -> CapturedGenerator | None:
    """The generator's stand-in in the current stream's capture, if there is one."""
    if not _current_capture():
        return None
    capture = GraphBase.get_currently_capturing_graph()._capture
    assert capture
    state = library.ask("generator_state", generator._cdata)  # type: ignore[attr-defined]
    if state not in capture.generators:
        # In the graph's own pool, a temporary of an earlier kernel could have had the same block.
        with torch.cuda.stream(torch.cuda.default_stream()):
            words = torch.empty(2, dtype=torch.int64, device="cuda")
        capture.generators[state] = CapturedGenerator(generator.graphsafe_get_state(), words)
    return capture.generators[state]


def install() -> None:
    """Extensions call this operator from C++. See extensions/generators.cpp."""
    name = "rocjitsu::reserve_random_numbers"
    torch.library.define(name, "(Generator generator, int count) -> (int, int)")
    torch.library.impl(name, "CompositeImplicitAutograd", _reserve_random_numbers)


def _reserve_random_numbers(generator: torch.Generator, count: int) -> tuple[int, int]:
    """Returns the address of the replay's seed and offset, and what the kernel must add to that offset."""
    stand_in = captured(generator)
    assert stand_in
    first, stand_in.drawn = stand_in.drawn, stand_in.drawn + count
    return stand_in.key_and_counter.data_ptr(), first


def _current_capture() -> int:
    return library.ask("current_capture")


NATIVE = {
    "_CUDAGraph": GraphBase,
    "_cuda_isCurrentStreamCapturing": lambda: torch.cuda.is_initialized() and bool(_current_capture()),
}
