"""From Triton functions to code objects, with no GPU or driver at hand."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource

from rocjitsu_torch import settings, store
from rocjitsu_torch.compiler import kernels
from rocjitsu_torch.compiler.messages import Kernel, KernelRequest, Parameter

# Triton links a library if the kernel calls a function that has the library's name in its own.
_LIBRARIES = {"printf": str(Path(__file__).with_name("silent_assertions.ll"))}


class Backend:
    def __init__(self, arch: str) -> None:
        self.target = GPUTarget("hip", arch, 64 if arch.startswith("gfx9") else 32)

    def compile_handwritten(self, request: KernelRequest) -> Kernel:
        function = getattr(_module_from(request.source) if request.source else kernels, request.name)
        names = [name for name in function.arg_names if name not in request.constants]
        return self.compile(function, dict(zip(names, request.parameters, strict=True)), request.constants)

    def compile(self, function: Any, parameters: Mapping[str, Any], constants: dict[str, Any]) -> Kernel:
        """Many programs come down to the same kernel, so kernels have a cache of their own."""
        options = {
            "num_warps": 1,  # which needs no barriers
            "num_stages": 1,  # an emulated load has no latency to hide
            "debug": "device_assert" in function.src,  # keeps the checks on indices
            "sanitize_overflow": False,
            # Triton would contract inside the math library too, which costs exp and pow several ulps.
            "enable_fp_fusion": "libdevice" not in function.src,
        }
        libraries = store.contents(map(Path, _LIBRARIES.values())) if options["debug"] else []
        key = store.name_for(
            triton.__version__, self.target, function.cache_key, parameters, constants, options, libraries
        )
        path = settings.CACHE / "kernels" / key
        kernel: Kernel | None = store.read(path)
        if kernel is None:
            source = _source(function, parameters, constants)
            compiled = triton.compile(source, self.target, options | {"extern_libs": _LIBRARIES})
            types = tuple(leaf.type for _, leaf in _leaves(tuple(parameters.values())) if leaf)
            about = compiled.metadata
            kernel = Kernel(about.name, compiled.kernel, self.target.warp_size, about.shared, types)
            store.write(path, kernel)
        return kernel


def _module_from(source: str) -> ModuleType:
    """Triton reads a function's source from its file."""
    path = Path(tempfile.gettempdir(), f"{store.name_for(source)}.py")
    path.write_text(source)
    module = ModuleType(path.stem)
    exec(compile(source, path, "exec"), vars(module))
    return module


def _source(function: Any, parameters: Mapping[str, Any], constants: dict[str, Any]) -> Any:
    arguments = tuple(map(parameters.get, function.arg_names))
    signature = dict(zip(function.arg_names, _types(arguments), strict=True))
    values, attributes = {}, {}
    for path, leaf in _leaves(arguments):
        if leaf is None:
            values[path] = constants.get(function.arg_names[path[0]])
        else:
            hints = [["tt.divisibility", leaf.multiple]] if leaf.multiple > 1 else []
            attributes[path] = hints + ([["tt.pointer_range", 32]] if leaf.small else [])
    return (GluonASTSource if function.is_gluon() else ASTSource)(function, signature, values, attributes)


def _leaves(parameter: Any, path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Parameter | None]]:
    """The members of nested tuples, each with the indices that lead to it."""
    if parameter is None or isinstance(parameter, Parameter):
        yield path, parameter
    else:
        for index, member in enumerate(parameter):
            yield from _leaves(member, (*path, index))


def _types(parameter: Any) -> Any:
    if parameter is None or isinstance(parameter, Parameter):
        return parameter.type if parameter else "constexpr"
    return getattr(parameter, "_make", tuple)(map(_types, parameter))
