"""Which of its attention backends a ROCm build would take for a call, and so which calls it refuses.

native/attention.cpp chooses the kernel that runs here.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rocjitsu_torch.patching import patch
from rocjitsu_torch.runtime.refusals import not_supported

_WIDEST_HEAD = 512
_REDUCED_FLOATS = (torch.float16, torch.bfloat16)
_ALIGNMENT_BYTES = 16


class _Call(NamedTuple):
    """The fields of `torch.backends.cuda.SDPAParams` that matter."""

    query: Tensor
    key: Tensor
    value: Tensor
    attn_mask: Tensor | None
    is_causal: bool
    enable_gqa: bool


def _common_obstacle(call: _Call, *, grouped: bool) -> str | None:
    query, key, value = operands = call.query, call.key, call.value
    if not all(each.is_cuda and each.dim() == 4 and each.dtype == query.dtype for each in operands):
        return "query, key and value must have four dimensions and one type, and be on the GPU"
    if query.size(3) != key.size(3) or max(query.size(3), value.size(3)) > _WIDEST_HEAD:
        return f"query and key must have the same last dimension, of at most {_WIDEST_HEAD}"
    if query.is_nested:
        return None
    heads_fit = key.size(1) and query.size(1) % key.size(1) == 0 if grouped else query.size(1) == key.size(1)
    if not heads_fit or query.size(0) != key.size(0) or key.shape[:2] != value.shape[:2]:
        return "query, key and value must have the same batch size and number of heads"
    if not (query.size(2) and key.size(2)):
        return "the sequences must not be empty"
    if any(each.stride(3) != 1 and each.size(3) != 1 for each in operands):
        return "the last dimension must have stride 1"
    return None


def _flash_obstacle(call: _Call) -> str | None:
    if not torch.backends.cuda.flash_sdp_enabled():
        return "it is switched off"
    if obstacle := _common_obstacle(call, grouped=call.enable_gqa):
        return obstacle
    if call.query.dtype not in _REDUCED_FLOATS:
        return f"it takes float16 or bfloat16, not {call.query.dtype}"
    if call.attn_mask is not None:
        return "it takes no attn_mask"
    if call.query.size(3) != call.value.size(3):
        return "query and value must have the same last dimension"
    if call.is_causal and not call.query.is_nested and call.query.size(2) != call.key.size(2):
        return "is_causal needs as many queries as keys"
    return None


def _efficient_obstacle(call: _Call) -> str | None:
    query, mask = call.query, call.attn_mask
    if not torch.backends.cuda.mem_efficient_sdp_enabled():
        return "it is switched off"
    if obstacle := _common_obstacle(call, grouped=False):
        return obstacle
    if query.dtype not in (*_REDUCED_FLOATS, torch.float32):
        return f"it does not take {query.dtype}"
    alignment = _ALIGNMENT_BYTES // query.dtype.itemsize
    if query.size(3) % alignment or call.value.size(3) % alignment:
        return f"the last dimension must be divisible by {alignment}"
    if mask is not None and (mask.dtype not in (torch.bool, query.dtype) or mask.stride()[-1:] != (1,)):
        return "attn_mask must be boolean or of the query's type, with stride 1 in its last dimension"
    return None


def _require_fused_backend(*arguments: Any) -> None:
    """Raises for a call that has no backend while the math one is switched off."""
    call = _Call(*arguments)
    flash, efficient = _flash_obstacle(call), _efficient_obstacle(call)
    if not (flash and efficient):
        return
    switches = torch.backends.cuda
    if switches.cudnn_sdp_enabled() and not (
        switches.flash_sdp_enabled() or switches.mem_efficient_sdp_enabled()
    ):
        raise not_supported("cuDNN attention, and neither does a ROCm build. No available kernel")
    raise RuntimeError(
        f"No available kernel. Flash attention: {flash}. Memory-efficient attention: {efficient}."
    )


def _answering(obstacle_for: Callable[[_Call], str | None]) -> Callable[[Any, bool], bool]:
    def can_use(call: Any, debug: bool) -> bool:
        if (obstacle := obstacle_for(call)) and debug:
            warnings.warn(f"This attention backend cannot be used: {obstacle}", stacklevel=3)
        return not obstacle

    return can_use


def install() -> None:
    patch(torch._C, "_is_flash_attention_available", lambda: True)
    patch(torch._C, "_can_use_flash_attention", _answering(_flash_obstacle))
    patch(torch._C, "_can_use_mem_efficient_attention", _answering(_efficient_obstacle))
    patch(torch._C, "_can_use_cudnn_attention", _answering(lambda _: "a ROCm build has no cuDNN"))
    name = "rocjitsu::require_fused_attention_backend"
    torch.library.define(
        name, "(Tensor query, Tensor key, Tensor value, Tensor? mask, bool causal, bool grouped) -> ()"
    )
    torch.library.impl(name, "CompositeImplicitAutograd", _require_fused_backend)
