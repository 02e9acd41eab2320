"""The multi-label margin loss. PyTorch's decomposition also counts the entries after a row's last label."""

import torch
from torch import Tensor

from rocjitsu_torch.ops.precision import widened
from rocjitsu_torch.ops.registry import aten, implements

_UNREDUCED, _MEAN = 0, 1  # values of `reduction`


def _margins(scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the loss of each sample, label and other class, and which classes are labels."""
    scores, labels = torch.atleast_2d(widened(scores), labels)
    is_listed = ((labels < 0).cumsum(1) == 0)[:, :, None]  # a row ends at its first negative entry
    is_label = (is_listed & (labels[:, :, None] == torch.arange(scores.shape[1], device=scores.device))).any(
        1
    )
    margins = 1 - scores.gather(1, labels.clamp(min=0))[:, :, None] + scores[:, None]
    return margins.clamp(min=0).masked_fill(~is_listed | is_label[:, None], 0), is_label


def _divisor(scores: Tensor, reduction: int) -> int:
    return scores.numel() if reduction == _MEAN or not scores.dim() else scores.shape[-1]


@implements(aten.multilabel_margin_loss_forward.default, validate=True)
def loss(scores: Tensor, labels: Tensor, reduction: int) -> tuple[Tensor, Tensor]:
    margins, is_label = _margins(scores, labels)
    sums = margins.sum((1, 2)).view(scores.shape[:-1]) if reduction == _UNREDUCED else margins.sum()
    return (sums / _divisor(scores, reduction)).to(scores.dtype), is_label.to(scores.dtype).view(labels.shape)


@implements(aten.multilabel_margin_loss_backward.default)
def loss_backward(
    gradient: Tensor, scores: Tensor, labels: Tensor, reduction: int, is_label: Tensor
) -> Tensor:
    margins, _ = _margins(scores, labels)
    violations = (margins > 0).to(margins.dtype)
    counts = violations.sum(1).scatter_add(1, torch.atleast_2d(labels).clamp(min=0), -violations.sum(2))
    return (
        (counts * gradient.reshape(-1, 1) / _divisor(scores, reduction)).view(scores.shape).to(scores.dtype)
    )
