"""Runs compiled code: from memory, else from the cache, else from the compiler."""

import functools
import importlib.util
import math
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rocjitsu_torch import launching, settings, store
from rocjitsu_torch.compiler import client
from rocjitsu_torch.compiler.messages import (
    Call,
    Kernel,
    KernelRequest,
    Program,
    ProgramKernel,
    ProgramRequest,
    Refusal,
)
from rocjitsu_torch.cuda_module import empty_strided
from rocjitsu_torch.describing import Description
from rocjitsu_torch.errors import Unsupported, require

_TRITON_TYPES = {
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "fp16",
    torch.bfloat16: "bf16",
    torch.float32: "fp32",
    torch.float64: "fp64",
}


def run(function: object, /, *arguments: Any, **keywords: Any) -> Any:
    """Call what Inductor makes of an ATen operation, or of the function so named in compiler/formulas.py."""
    name = str(function)
    if name in _running.functions:
        raise Unsupported("Inductor's lowering of it comes back to it")
    description = Description(name, arguments, keywords)
    program = _program_for(description.call, description.symbols)
    _running.functions.append(name)
    try:
        results = program.call([*description.symbols, *description.inputs])
    finally:
        _running.functions.pop()
    # A lowering may hand back its argument where it finds nothing to do. An operation never does.
    taken = {_storage_of(value) for value in description.inputs if isinstance(value, torch.Tensor)}
    results = [
        result.clone() if result is not None and _storage_of(result) in taken else result
        for result in results
    ]
    return results[0] if program.returns_one else tuple(results)


class Typed(NamedTuple):
    """An argument of a handwritten kernel, with its type in Triton's words."""

    value: float
    type: str


def launch(
    name: str, workgroups: int, *arguments: torch.Tensor | Typed, waves: int = 1, **constants: Any
) -> None:
    """Launch the kernel so named in compiler/kernels.py. The arguments are for its other parameters."""
    types = tuple(each.type if isinstance(each, Typed) else _pointer_type(each) for each in arguments)
    values = [each.value if isinstance(each, Typed) else each for each in arguments]
    launching.launch(_kernel_for(KernelRequest(name, types, constants, waves)), workgroups, values)


def _pointer_type(tensor: torch.Tensor) -> str:
    require(tensor.dtype in _TRITON_TYPES, f"its kernel does not take {tensor.dtype}")
    return f"*{_TRITON_TYPES[tensor.dtype]}{'' if tensor.data_ptr() % 16 else ':16'}"


class _Running(threading.local):
    def __init__(self) -> None:
        self.functions: list[str] = []


class _Loaded:
    """A program or a refusal, ready for use."""

    def __init__(self, answer: Program | Refusal) -> None:
        self._guard = compile(answer.guard, "<guard>", "eval")
        self.refusal = answer.reason if isinstance(answer, Refusal) else None
        if isinstance(answer, Program):
            names = _WRAPPER_NAMES | {name: _Launcher(kernel) for name, kernel in answer.kernels.items()}
            exec(answer.source, names)
            self.call: Callable[[list[Any]], Any] = names["call"]
            self.returns_one = answer.returns_one

    def serves(self, symbols: dict[str, int]) -> bool:
        return bool(eval(self._guard, {"L": symbols, "math": math, "torch": torch}))


class _Launcher(NamedTuple):
    about: ProgramKernel

    def run(self, *arguments: Any, stream: object) -> None:
        kernel, passed, extent, block = self.about
        workgroups = launching.blocks_covering(arguments[extent], block)
        launching.launch(kernel, workgroups, [arguments[index] for index in passed])


def _with_layout(
    tensor: torch.Tensor, size: tuple[int, ...], stride: tuple[int, ...], *_: object
) -> torch.Tensor:
    """The result of an operation that a program called, as the program's kernels expect to find it."""
    return tensor if tensor.stride() == stride else empty_strided(size, stride, tensor.dtype).copy_(tensor)


_WRAPPER_NAMES: dict[str, Any] = {
    "aten": torch.ops.aten,
    "empty_strided_cuda": empty_strided,
    "get_raw_stream": lambda device: None,
    "inf": math.inf,
    "math": math,
    "nan": math.nan,
    "reinterpret_tensor": torch._C._dynamo.guards._reinterpret_tensor,
    "torch": torch,
    "with_layout": _with_layout,
}
_running = _Running()
_programs: dict[str, list[_Loaded]] = {}
_kernels: dict[str, Kernel] = {}


def _program_for(call: Call, symbols: list[int]) -> _Loaded:
    by_name = {f"t{index}": value for index, value in enumerate(symbols)}
    known = _programs.setdefault(repr(call), [])
    program = next((each for each in known if each.serves(by_name)), None)
    if program is None:
        program = next(each for each in _stored_then_new(call, symbols) if each.serves(by_name))
        known.append(program)
    if program.refusal is not None:
        raise Unsupported(program.refusal)
    return program


def _stored_then_new(call: Call, symbols: list[int]) -> Iterator[_Loaded]:
    folder = _folder() / store.name_for(call)
    yield from map(_Loaded, filter(None, map(store.read, sorted(folder.glob("*")))))
    answer = client.ask(ProgramRequest(call, symbols), call.function)
    store.write(folder / store.name_for(answer.guard), answer)
    yield _Loaded(answer)
    raise AssertionError(f"{call.function} was compiled for {symbols}, but with the guard {answer.guard}")


def _kernel_for(request: KernelRequest) -> Kernel:
    key = repr(request)
    if key not in _kernels:
        path = _folder() / store.name_for(key)
        if (kernel := store.read(path)) is None:
            kernel = client.ask(request, request.name)
            store.write(path, kernel)
        _kernels[key] = kernel
    return _kernels[key]


@functools.cache
def _folder() -> Path:
    """Its name changes with the compiler. Triton's version is read, because importing Triton takes time."""
    sources = list(Path(client.__file__).parent.glob("*.py"))
    if (triton := importlib.util.find_spec("triton")) and triton.origin:
        sources.append(Path(triton.origin))
    version = store.name_for(store.contents(sources), torch.__version__, torch.version.git_version)
    return settings.CACHE / "programs" / f"{settings.ARCH}-{version}"


def _storage_of(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)
