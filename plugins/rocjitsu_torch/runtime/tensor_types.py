"""`torch.cuda.FloatTensor` and its kind, which a CPU build has but cannot call."""

from typing import Any

import torch

from rocjitsu_torch.patching import patch
from rocjitsu_torch.runtime.refusals import not_supported


class _TensorType(type):
    dtype: torch.dtype

    def __call__(cls, *arguments: Any, device: Any = "cuda") -> Any:
        return torch.empty(0, dtype=cls.dtype, device=device).new(*arguments)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch.Tensor) and value.type() == cls.__name__


def install() -> None:
    for name, stock in list(vars(torch.cuda).items()):
        if isinstance(stock, type(torch.FloatTensor)):
            traits = {trait: getattr(stock, trait) for trait in ("dtype", "layout", "is_cuda", "is_sparse")}
            # `Tensor.type` goes by the whole name.
            patch(torch.cuda, name, _TensorType(f"torch.cuda.{name}", (), traits))
    set_default = torch._C._set_default_tensor_type

    def set_default_on_host(tensor_type: Any) -> None:
        if isinstance(tensor_type, _TensorType):
            raise not_supported("set_default_tensor_type for the GPU: use torch.set_default_device")
        set_default(tensor_type)

    patch(torch._C, "_set_default_tensor_type", set_default_on_host)
