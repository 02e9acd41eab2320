"""Separates a call into its form, which code is compiled for, and the values that the code is run with."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from rocjitsu_torch.compiler.messages import Call, NumberForm, TensorForm
from rocjitsu_torch.errors import require

_CONSTANTS = (bool, int, float, str, type(None), torch.dtype, torch.layout, torch.memory_format)


class ScalarOperand(NamedTuple):
    """An operand that is passed to the kernel, so that another value needs no other code."""

    value: float
    dtype: torch.dtype

    def item(self) -> float:
        return self.value


class Description:
    """Sizes other than 0 and 1 become symbols, as do the strides that do not follow from them."""

    def __init__(self, function: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        self.symbols: list[int] = []
        self.inputs: list[torch.Tensor | ScalarOperand] = []
        forms = self._describe(list(arguments))
        keyword_forms = {name: self._describe(value) for name, value in keywords.items()}
        self.call = Call(function, forms, keyword_forms, torch.get_default_dtype())

    def _describe(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            require(value.is_cuda, "it has an argument on the CPU")
            require(not value.is_complex(), "Triton has no complex numbers")
            self.inputs.append(value)
            return self._tensor_form(value)
        if isinstance(value, ScalarOperand):
            self.inputs.append(value)
            return NumberForm(value.dtype)
        if isinstance(value, (list, tuple)):
            return [self._describe(element) for element in value]
        if isinstance(value, torch.device):
            return torch.device(value.type)
        require(isinstance(value, _CONSTANTS), f"it has an argument of type {type(value).__name__}")
        return value

    def _tensor_form(self, tensor: torch.Tensor) -> TensorForm:
        sizes = [self._term(size) for size in tensor.shape]
        strides: dict[int, str] = {}
        if tensor.numel():
            spans = {0: "0"}  # what the dimensions so far cover, as numbers and as expressions
            long_dims = [(stride, dim) for dim, stride in enumerate(tensor.stride()) if tensor.shape[dim] > 1]
            for stride, dim in sorted(long_dims):
                strides[dim] = spans.get(stride) or self._term(stride)
                spans.setdefault(stride * tensor.shape[dim], f"{strides[dim]}*{sizes[dim]}")
        # The other strides address nothing, so they are given as in a contiguous tensor.
        span = "1"
        for dim in reversed(range(tensor.dim())):
            span = f"{strides.setdefault(dim, span)}*{sizes[dim] if tensor.shape[dim] else 1}"
        return TensorForm(tensor.dtype, tuple(sizes), tuple(strides[dim] for dim in range(tensor.dim())))

    def _term(self, number: int) -> str:
        if number < 2:
            return str(number)
        self.symbols.append(number)
        return f"t{len(self.symbols) - 1}"
