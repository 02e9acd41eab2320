import os

import pytest
import torch
from torch.nn.functional import rms_norm
from torch.testing import assert_close

torch.ops.load_library(os.environ["EXTENSION"])
OPERATORS = torch.ops.rocm_vllm

EPSILON = 1e-5
WIDTHS = [67, 576, 4096]  # odd for the scalar kernels, then SmolLM2's and Llama's


@pytest.fixture(params=[torch.float32, torch.float16, torch.bfloat16], ids=str)
def random(request):
    generator = torch.Generator().manual_seed(0)
    return lambda *shape: torch.randn(shape, generator=generator).to(request.param)


def assert_nearly(actual, expected):
    """Within a few roundings of a result that the CPU worked out in double precision."""
    tolerance = 4 * torch.finfo(actual.dtype).eps
    assert_close(actual.cpu().double(), expected, rtol=tolerance, atol=tolerance)


def normalized(values, weight):
    return rms_norm(values.double(), weight.shape, weight.double(), EPSILON)


@pytest.mark.parametrize("width", WIDTHS)
def test_rms_norm(random, width):
    values, weight, out = random(9, width), random(width), random(9, width).cuda()
    OPERATORS.rms_norm(out, values.cuda(), weight.cuda(), EPSILON)
    assert_nearly(out, normalized(values, weight))


@pytest.mark.parametrize("width", WIDTHS)
def test_fused_add_rms_norm(random, width):
    values, residual, weight = random(9, width), random(9, width), random(width)
    out, total = values.cuda(), residual.cuda()
    OPERATORS.fused_add_rms_norm(out, total, weight.cuda(), EPSILON)
    assert torch.equal(total.cpu(), values + residual)
    assert_nearly(out, normalized(values + residual, weight))


def rotated(heads, turns, is_neox):
    """A head is a vector of complex numbers. NeoX keeps their parts in halves, and GPT-J in pairs."""
    split, parts = ((2, -1), -2) if is_neox else ((-1, 2), -1)
    product = torch.complex(*heads.double().unflatten(-1, split).unbind(parts)) * turns[:, None]
    return torch.stack([product.real, product.imag], parts).flatten(-2)


@pytest.mark.parametrize("is_neox", [True, False], ids=["NeoX", "GPT-J"])
def test_rotary_embedding(random, is_neox):
    positions, head_size = torch.tensor([0, 1, 2, 99, 50]), 64
    query, key = random(len(positions), 9, head_size), random(len(positions), 3, head_size)
    angles = torch.outer(torch.arange(100), torch.logspace(0, -4, head_size // 2))
    table = torch.cat([angles.cos(), angles.sin()], 1).to(query.dtype)
    turns = torch.complex(*table[positions].double().chunk(2, 1))

    new_query, new_key = query.cuda(), key.cuda()
    OPERATORS.rotary_embedding(
        positions.cuda(), new_query, new_key, head_size, table.cuda(), is_neox, 0, False
    )
    assert_nearly(new_query, rotated(query, turns, is_neox))
    assert_nearly(new_key, rotated(key, turns, is_neox))
