"""The kinds of tensor and of compilation that the device does not have. Each is refused by its name."""

import functools
from types import ModuleType
from typing import Any, NoReturn

import torch
from torch._ops import OpOverload

from rocjitsu_torch import calls
from rocjitsu_torch.patching import patch

_KIND_OF_DISPATCH_KEY = {
    "SparseCUDA": "sparse",
    "SparseCsrCUDA": "sparse",
    "QuantizedCUDA": "quantized",
    "NestedTensorCUDA": "nested",
}


def install(registrations: torch.library.Library) -> None:
    for key, kind in _KIND_OF_DISPATCH_KEY.items():
        registrations.fallback(functools.partial(_refuse, kind), key)


def refuse_results(op: OpOverload, results: Any) -> None:
    """Refuses an operation whose `results` on the CPU are of a kind that the device lacks."""
    for tensor in calls.tensors_in(results):
        if tensor.is_quantized:
            _refuse("quantized", op)
        if tensor.is_nested:
            _refuse("nested", op)
        if tensor.layout != torch.strided:
            _refuse("sparse", op)


def refuse_aot_inductor(compile_fx: ModuleType) -> None:
    """AOTInductor's GPU code needs libraries that only a ROCm build has. Its CPU code still works."""
    compile_ahead = compile_fx.compile_fx_aot

    @functools.wraps(compile_ahead)
    def compile_for_cpu(model: torch.nn.Module, inputs: list[Any], *arguments: Any, **keywords: Any) -> Any:
        if any(tensor.is_cuda for tensor in calls.tensors_in(inputs, *model.state_dict().values())):
            raise NotImplementedError("rocjitsu does not support AOTInductor on the GPU")
        return compile_ahead(model, inputs, *arguments, **keywords)

    patch(compile_fx, "compile_fx_aot", compile_for_cpu)


def _refuse(kind: str, op: OpOverload, /, *arguments: Any, **keywords: Any) -> NoReturn:
    raise NotImplementedError(f"rocjitsu does not support {kind} tensors on the GPU, which {op} needs")
