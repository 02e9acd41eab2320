"""Has PyTorch's CPU kernel judge a call's types, shapes and options, on placeholders for its tensors.

Inductor and the decompositions accept much that the kernels refuse. Validation never sees the call's
data, and its results are thrown away.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from rocjitsu_torch import calls, unsupported
from rocjitsu_torch.errors import Unsupported

_FEW_ELEMENTS = 1 << 14
_SHRUNK_SIZE = 4
_ON_THE_CPU = {"device": "cpu", "generator": None}

# Errors that come from the placeholders' values, or from what only the CPU lacks.
_NOT_OF_THE_CALL = re.compile(
    r"ZeroDivisionError|not implemented for '(Half|BFloat16|ComplexHalf)'|half to float conversion"
    r"""|"(abs_cpu|trace)" not implemented for 'Bool'"""
)

_accepted_at_full_size: set[str] = set()


def validate_on_cpu(op: OpOverload, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    """Raises `Unsupported` if the CPU refuses the call, so that the real one gets PyTorch's own error."""
    sizes = [tensor.numel() for tensor in calls.tensors_in(*arguments, *keywords.values())]
    # Autograd makes the backward calls, with saved tensors whose types differ between the devices.
    if not sizes or "backward" in op.name() or not calls.has_cpu_kernel(op):
        return
    if max(sizes) <= _FEW_ELEMENTS:
        _attempt(op, arguments, keywords, _FEW_ELEMENTS)
        return
    try:
        _attempt(op, arguments, keywords, _SHRUNK_SIZE)
    except Unsupported:  # perhaps only because an argument no longer fits the sizes
        kind = repr((op, calls.map_tensors(lambda each: (each.dtype, each.dim()), (arguments, keywords))))
        if kind not in _accepted_at_full_size:
            _attempt(op, arguments, keywords, max(sizes))
            _accepted_at_full_size.add(kind)


@contextmanager
def _hidden_from_profilers() -> Iterator[None]:
    """Without this, a profile would show each new call twice."""
    torch._C._autograd._enable_record_function(False)
    try:
        yield
    finally:
        torch._C._autograd._enable_record_function(True)


@_hidden_from_profilers()
def _attempt(op: OpOverload, arguments: Sequence[Any], keywords: Mapping[str, Any], longest: int) -> None:
    def placeholder(tensor: Tensor) -> Tensor:
        """Zero is an index into anything, and a half is in the domain of most functions."""
        shape = [min(size, longest) if tensor.numel() else size for size in tensor.shape]
        return torch.full(shape, 0.5 if tensor.is_floating_point() else 0, dtype=tensor.dtype, device="cpu")

    arguments, keywords = calls.map_tensors(placeholder, (arguments, keywords))
    arguments = [None if isinstance(each, torch.Generator) else each for each in arguments]
    keywords = {name: _ON_THE_CPU.get(name, value) for name, value in keywords.items()}
    try:
        with torch.random.fork_rng(devices=[], enabled=torch.Tag.nondeterministic_seeded in op.tags):
            results = calls.callable_for(op, arguments)(*arguments, **keywords)
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        if not _NOT_OF_THE_CALL.search(str(error)):
            raise Unsupported(f"the CPU refuses placeholders for its tensors: {error}") from None
    else:
        unsupported.refuse_results(op, results)
