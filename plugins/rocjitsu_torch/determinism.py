"""The operations that a card refuses under `torch.use_deterministic_algorithms`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch._prims_common import alert_not_deterministic

from rocjitsu_torch import calls, library

aten = torch.ops.aten

_NO_REDUCTION = 0

_ALWAYS = {
    aten._adaptive_avg_pool2d_backward, aten._adaptive_avg_pool3d_backward, aten._ctc_loss_backward,
    aten._upsample_bilinear2d_aa_backward, aten._upsample_bicubic2d_aa_backward,
    aten.adaptive_max_pool2d_backward, aten.avg_pool3d_backward, aten.fractional_max_pool2d_backward,
    aten.fractional_max_pool3d_backward, aten.grid_sampler_2d_backward, aten.grid_sampler_3d_backward,
    aten.max_unpool2d, aten.max_unpool3d, aten.put_, aten.reflection_pad1d_backward,
    aten.reflection_pad3d_backward, aten.upsample_bicubic2d_backward, aten.upsample_bilinear2d_backward,
    aten.upsample_linear1d_backward, aten.upsample_trilinear3d_backward,
}  # fmt: skip
# For these it depends on the arguments, which each function gets by name.
_SOMETIMES: dict[Any, Callable[[Mapping[str, Any]], bool]] = {
    aten._embedding_bag_backward: lambda named: named["mode"] == 2,  # which takes maxima
    aten.bincount: lambda named: named.get("weights") is not None,
    aten.histc: lambda named: named["self"].is_floating_point(),
    aten.median: lambda named: "dim" in named,
    aten.nanmedian: lambda named: "dim" in named,
    aten.nll_loss2d_forward: lambda named: named["reduction"] != _NO_REDUCTION,
    aten.scatter_reduce: lambda named: named["reduce"] == "prod",
    aten.scatter_reduce_: lambda named: named["reduce"] == "prod",
}


def check(op: OpOverload, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    """Raises, or with `warn_only` warns. The setting is part of a signature, so no tape skips this."""
    if not torch.are_deterministic_algorithms_enabled():
        return
    packet = op.overloadpacket
    if packet in _ALWAYS or (
        packet in _SOMETIMES and _SOMETIMES[packet](calls.by_name(op, arguments, keywords))
    ):
        library.spoil_recording()
        alert_not_deterministic(packet.__name__)
