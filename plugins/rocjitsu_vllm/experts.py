"""PyTorch forms of the C++ kernels around vLLM's Triton kernel for mixtures of experts.

Each takes the arguments of the operator that it stands for, and writes its results into some of them.
"""

import torch
from torch import Tensor

_NO_EXPERT = -1


def topk_softmax(
    weights: Tensor,
    experts: Tensor,
    rows: Tensor,
    gating: Tensor,
    renormalize: bool,
    bias: Tensor | None,
    is_padding: Tensor | None,
) -> None:
    _route(weights, experts, rows, gating.float().softmax(-1), renormalize, bias, is_padding)


def topk_sigmoid(
    weights: Tensor,
    experts: Tensor,
    rows: Tensor,
    gating: Tensor,
    renormalize: bool,
    bias: Tensor | None,
    scale: float,
    is_padding: Tensor | None,
) -> None:
    _route(weights, experts, rows, gating.float().sigmoid(), renormalize, bias, is_padding)
    weights.mul_(scale)


def moe_align_block_size(
    experts: Tensor,
    expert_count: int,
    block_size: int,
    sorted_routes: Tensor,
    block_experts: Tensor,
    padded_total: Tensor,
    expert_map: Tensor | None,
    kept_routes: Tensor | None,
) -> None:
    """Sort the routes (each token's choices) by expert, and pad each expert's to whole blocks."""
    device = experts.device
    experts = _local(experts.flatten(), expert_count, expert_map)
    routes = torch.arange(len(experts), device=device)
    routed = experts != _NO_EXPERT
    takes = experts[:, None] == torch.arange(expert_count, device=device)
    padded_counts = (takes.sum(0) + block_size - 1) // block_size * block_size
    ends = padded_counts.cumsum(0)
    padded_total.copy_(ends[-1:])

    places = ((ends - padded_counts + takes.cumsum(0) - 1) * takes).sum(1)
    discarded = len(sorted_routes)
    placed = routes.new_full((discarded + 1,), len(routes))  # padding is a route past the last
    placed.scatter_(0, torch.where(routed, places, discarded), routes)
    sorted_routes.copy_(placed[:discarded])

    block_starts = torch.arange(len(block_experts), device=device) * block_size
    experts_before = (ends <= block_starts[:, None]).sum(1)
    block_experts.copy_(torch.where(experts_before < expert_count, experts_before, _NO_EXPERT))
    if kept_routes is not None:
        kept_routes.copy_(torch.where(routed, routes, -1).view_as(kept_routes))


def moe_sum(choices: Tensor, out: Tensor, experts: Tensor | None, expert_map: Tensor | None) -> None:
    if experts is not None:
        if expert_map is not None:
            experts = _local(experts, len(expert_map), expert_map)
        choices = torch.where(experts[..., None] >= 0, choices, 0)
    out.copy_(choices.sum(1))


def _route(
    weights: Tensor,
    experts: Tensor,
    rows: Tensor,
    scores: Tensor,
    renormalize: bool,
    bias: Tensor | None,
    is_padding: Tensor | None,
) -> None:
    """Choose each token's experts. The bias sways the choice, but not the weights."""
    tokens, choices = experts.shape
    chosen = (scores if bias is None else scores + bias).topk(choices).indices
    weights.copy_(scores.gather(1, chosen))
    if renormalize:
        total = weights.sum(1, keepdim=True)
        weights.div_(torch.where(total > 0, total, 1))
    experts.copy_(chosen if is_padding is None else torch.where(is_padding[:, None], _NO_EXPERT, chosen))
    rows.copy_(torch.arange(choices * tokens, device=rows.device).view(choices, tokens).T)


def _local(experts: Tensor, expert_count: int, expert_map: Tensor | None) -> Tensor:
    """Map global expert IDs to those of this GPU."""
    exists = (experts >= 0) & (experts < expert_count)
    if expert_map is not None:
        experts = expert_map[torch.where(exists, experts, 0)]
    return torch.where(exists, experts, _NO_EXPERT)
