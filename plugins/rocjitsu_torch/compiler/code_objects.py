"""From Triton functions to code objects, with no GPU or driver at hand."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from rocjitsu_torch import settings, store
from rocjitsu_torch.compiler import kernels
from rocjitsu_torch.compiler.messages import Kernel, KernelRequest, Parameter

# Triton links a library if the kernel calls a function that has the library's name in its own.
_LIBRARIES = {"printf": str(Path(__file__).with_name("silent_assertions.ll"))}


class Backend:
    def __init__(self, arch: str) -> None:
        self.target = GPUTarget("hip", arch, 64 if arch.startswith("gfx9") else 32)

    def compile_handwritten(self, request: KernelRequest) -> Kernel:
        function = getattr(kernels, request.name)
        names = [name for name in function.arg_names if name not in request.constants]
        return self.compile(function, dict(zip(names, request.parameters, strict=True)), request.constants)

    def compile(
        self, function: Any, parameters: Mapping[str, Parameter], constants: dict[str, Any]
    ) -> Kernel:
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
            types = tuple(parameter.type for parameter in parameters.values())
            about = compiled.metadata
            kernel = Kernel(about.name, compiled.kernel, self.target.warp_size, about.shared, types)
            store.write(path, kernel)
        return kernel


def _source(function: Any, parameters: Mapping[str, Parameter], constants: dict[str, Any]) -> Any:
    signature = dict.fromkeys(function.arg_names, "constexpr")
    attributes = {}
    for name, parameter in parameters.items():
        signature[name] = parameter.type
        hints = [["tt.divisibility", parameter.multiple]] if parameter.multiple > 1 else []
        hints += [["tt.pointer_range", 32]] if parameter.small else []
        attributes[(function.arg_names.index(name),)] = hints
    return ASTSource(function, signature, constants, attributes)
