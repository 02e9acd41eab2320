"""The PyTorch forms of the kernels for mixtures of experts, against plain loops. They run on the CPU here."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rocjitsu_vllm import experts

EXPERTS = 4
EXPERT_MAP = [-1, 0, -1, 1]


@given(st.lists(st.integers(-1, EXPERTS), min_size=1, max_size=12), st.integers(1, 4), st.booleans())
def test_routes_are_sorted_into_padded_blocks(chosen, block, mapped):
    local = dict(enumerate(EXPERT_MAP if mapped else range(EXPERTS)))
    routes, blocks = [], []
    for expert in range(EXPERTS):
        taken = [route for route, each in enumerate(chosen) if local.get(each) == expert]
        routes += taken + [len(chosen)] * (-len(taken) % block)
        blocks += [expert] * math.ceil(len(taken) / block)

    room = len(chosen) + EXPERTS * (block - 1)
    sizes = (room, math.ceil(room / block), 1, len(chosen))
    *results, kept = (torch.full((size,), 99, dtype=torch.int32) for size in sizes)
    expert_map = torch.tensor(EXPERT_MAP) if mapped else None
    experts.moe_align_block_size(torch.tensor(chosen), EXPERTS, block, *results, expert_map, kept)
    assert [result.tolist() for result in results] == [
        routes + [len(chosen)] * (room - len(routes)),
        blocks + [-1] * (sizes[1] - len(blocks)),
        [len(routes)],
    ]
    assert kept.tolist() == [route if route in routes else -1 for route in range(len(chosen))]


def test_a_bias_sways_the_choice_but_not_the_weights():
    weights, chosen, rows = torch.empty(2, 2), *torch.empty(2, 2, 2, dtype=torch.int32)
    gating = torch.tensor([[0.1, 0.6, 0.3]] * 2).log()
    bias, is_padding = torch.tensor([1.0, 0, 0]), torch.tensor([False, True])
    experts.topk_softmax(weights, chosen, rows, gating, True, bias, is_padding)
    assert chosen.tolist() == [[0, 1], [-1, -1]] and rows.tolist() == [[0, 2], [1, 3]]
    assert weights[0].tolist() == pytest.approx([1 / 7, 6 / 7])

    experts.topk_sigmoid(weights, chosen, rows, gating, False, None, 2.0, None)
    assert chosen.tolist() == [[1, 2]] * 2
    assert weights[0].tolist() == pytest.approx([2 * 0.6 / 1.6, 2 * 0.3 / 1.3])


def test_the_sum_skips_experts_that_are_elsewhere():
    out = torch.empty(1, 1)
    choices = torch.tensor([[[1.0], [math.nan], [4.0], [math.nan]]])
    experts.moe_sum(choices, out, torch.tensor([[1, 2, 3, -1]]), torch.tensor(EXPERT_MAP))
    assert out.item() == 5
