"""Refuses a call whose result overlaps its operands, by the rules of ATen's MemoryOverlap.cpp.

The plugin's kernels would give a well-defined result, where PyTorch raises an error.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from rocjitsu_torch import calls
from rocjitsu_torch.ops.layout import is_dense

aten = torch.ops.aten

# Like those that are tagged as pointwise, these may write to the very elements that they read.
_ELEMENTWISE = {
    aten.copy_, aten.floor_divide, aten.floor_divide_, aten.gelu, aten.masked_fill_, aten.threshold,
    aten.complex, aten.polar,
}  # fmt: skip
# These may write to nothing that they read.
_DISJOINT = {
    aten.cat, aten.gather, aten.index, aten.index_select, aten.masked_select, aten.take, aten.linalg_cross,
    aten.kthvalue, aten._index_put_impl_, aten.index_add_, aten.index_copy_, aten.index_fill_,
    aten.index_reduce_, aten.put_, aten.scatter_, aten.scatter_add_, aten.scatter_reduce_,
}  # fmt: skip


def check(op: OpOverload, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    written, packet = calls.written_names(op), op.overloadpacket
    disjoint = packet in _DISJOINT
    if not written or not (disjoint or packet in _ELEMENTWISE or torch.Tag.pointwise in op.tags):
        return
    operands = calls.by_name(op, arguments, keywords)
    for target in calls.tensors_in([operands.pop(name) for name in written]):
        for operand in calls.tensors_in(*operands.values()):
            if _overlap(target, operand) and (disjoint or not _coincide(target, operand)):
                raise RuntimeError(
                    "unsupported operation: some elements of the input tensor and the written-to tensor"
                    " refer to a single memory location. Please clone() the tensor before performing the"
                    " operation."
                )


def _overlap(one: Tensor, other: Tensor) -> bool:
    """PyTorch does not look into tensors that have gaps."""
    if one is other:
        return True
    if one.untyped_storage()._cdata != other.untyped_storage()._cdata or not (one.numel() and other.numel()):
        return False
    meet = one.data_ptr() < other.data_ptr() + other.nbytes and other.data_ptr() < one.data_ptr() + one.nbytes
    return meet and is_dense(one) and is_dense(other)


def _coincide(one: Tensor, other: Tensor) -> bool:
    return (one.data_ptr(), one.nbytes, one.stride()) == (other.data_ptr(), other.nbytes, other.stride())
