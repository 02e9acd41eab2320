"""The kinds of tensor and of compilation that the device does not have. Each is refused by its name."""

import functools
from types import ModuleType
from typing import Any, NoReturn

import torch
from torch._ops import OpOverload

from rocjitsu_torch import calls
from rocjitsu_torch.patching import patch

_KIND_OF_DISPATCH_KEY = {
    "SparseCUDA": "sparse tensors",
    "SparseCsrCUDA": "sparse tensors",
    "QuantizedCUDA": "quantized tensors",
    "NestedTensorCUDA": "nested tensors",
}
# Their arguments are dense, so they come to the device's own dispatch key.
OPERATIONS = {
    "_nested_tensor_from_tensor_list": "nested tensors",
    "_nested_view_from_buffer": "nested tensors",
    "_cudnn_attention_forward": "cuDNN attention",
    "_cudnn_attention_backward": "cuDNN attention",
    "_scaled_dot_product_cudnn_attention": "cuDNN attention",
    "_scaled_dot_product_cudnn_attention_backward": "cuDNN attention",
}


# PyTorch would compose these without a kernel, and make a tensor that fails obscurely at its first use.
_COMPRESSED_CONSTRUCTORS = (
    "_sparse_compressed_tensor_unsafe",
    "sparse_compressed_tensor.comp_plain_value",
    "sparse_compressed_tensor.comp_plain_value_size",
)

_constructors = torch.library.Library("aten", "IMPL")


def install(registrations: torch.library.Library) -> None:
    for name in _COMPRESSED_CONSTRUCTORS:
        refuse = functools.partial(_refuse, "sparse tensors", f"aten.{name}")
        for key in ("SparseCsrCUDA", "AutogradCUDA"):
            _constructors.impl(name, refuse, key)
    for key, kind in _KIND_OF_DISPATCH_KEY.items():
        registrations.fallback(functools.partial(_refuse, kind), key)


def refuse_operation(op: OpOverload) -> None:
    if kind := OPERATIONS.get(op.overloadpacket.__name__):
        _refuse(kind, op)


def refuse_results(op: OpOverload, results: Any) -> None:
    """Refuses an operation whose `results` on the CPU are of a kind that the device lacks."""
    for tensor in calls.tensors_in(results):
        if tensor.is_quantized:
            _refuse("quantized tensors", op)
        if tensor.is_nested:
            _refuse("nested tensors", op)
        if tensor.layout != torch.strided:
            _refuse("sparse tensors", op)


def refuse_aot_inductor(compile_fx: ModuleType) -> None:
    """AOTInductor's GPU code needs libraries that only a ROCm build has. Its CPU code still works."""
    compile_ahead = compile_fx.compile_fx_aot

    @functools.wraps(compile_ahead)
    def compile_for_cpu(model: torch.nn.Module, inputs: list[Any], *arguments: Any, **keywords: Any) -> Any:
        if any(tensor.is_cuda for tensor in calls.tensors_in(inputs, *model.state_dict().values())):
            raise NotImplementedError("rocjitsu does not support AOTInductor on the GPU")
        return compile_ahead(model, inputs, *arguments, **keywords)

    patch(compile_fx, "compile_fx_aot", compile_for_cpu)


def _refuse(kind: str, op: OpOverload | str, /, *arguments: Any, **keywords: Any) -> NoReturn:
    raise NotImplementedError(f"rocjitsu does not support {kind} on the GPU, which {op} needs")
