"""From Triton functions to code objects, with no GPU or driver at hand."""

from collections.abc import Mapping
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from rocjitsu_torch import settings, store
from rocjitsu_torch.compiler import kernels
from rocjitsu_torch.compiler.messages import Kernel, KernelRequest

_MULTIPLE = ":16"


class Backend:
    def __init__(self, arch: str) -> None:
        self.target = GPUTarget("hip", arch, 64 if arch.startswith("gfx9") else 32)

    def compile_handwritten(self, request: KernelRequest) -> Kernel:
        function = getattr(kernels, request.name)
        variables = [name for name in function.arg_names if name not in request.constants]
        types = dict(zip(variables, request.types, strict=True))
        return self.compile(function, types, request.constants, request.waves)

    def compile(
        self, function: Any, types: Mapping[str, str], constants: Mapping[str, object], waves: int
    ) -> Kernel:
        """Many programs come down to the same kernel, so kernels have a cache of their own."""
        options = {
            "num_warps": waves,
            "num_stages": 1,  # an emulated load has no latency to hide
            "debug": "device_assert" in function.src,  # keeps the checks on indices
            "sanitize_overflow": False,
        }
        key = store.name_for(triton.__version__, self.target, function.cache_key, types, constants, options)
        path = settings.CACHE / "kernels" / key
        kernel: Kernel | None = store.read(path)
        if kernel is None:
            kernel = self._run_triton(function, types, constants, options)
            store.write(path, kernel)
        return kernel

    def _run_triton(
        self,
        function: Any,
        types: Mapping[str, str],
        constants: Mapping[str, object],
        options: Mapping[str, Any],
    ) -> Kernel:
        plain_types = {name: type_.removesuffix(_MULTIPLE) for name, type_ in types.items()}
        signature = {name: plain_types.get(name, "constexpr") for name in function.arg_names}
        attributes = {
            (function.arg_names.index(name),): [["tt.divisibility", 16]]
            for name, type_ in types.items()
            if type_.endswith(_MULTIPLE)
        }
        source = ASTSource(function, signature, dict(constants), attributes)
        compiled = triton.compile(source, self.target, options)
        about = compiled.metadata
        threads = about.num_warps * self.target.warp_size
        return Kernel(about.name, compiled.kernel, threads, about.shared, tuple(plain_types.values()))
