"""The shapes and strides here are chosen to reach each of the launchers' kernels."""

import os

import pytest
import torch
from torch.testing import assert_close

torch.ops.load_library(os.environ["EXTENSION"])
OPERATORS = torch.ops.rocm_torch

LAYOUTS = {
    "vectorized": lambda a, b: (a, b),
    "misaligned": lambda a, b: (a.flatten()[1:], b.flatten()[:-1]),
    "transposed": lambda a, b: (a.t(), b.view(a.t().shape)),
    "broadcast": lambda a, b: (a, b[0]),
}
REDUCTIONS = {
    "short rows": ((300, 5), 1),
    "long rows": ((7, 4099), 1),
    "columns": ((200, 260), 0),
    "middle": ((5, 33, 7), 1),
    "across workgroups": ((1, 1_000_003), 1),
}


def random(*shape, dtype):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype)


def check(operator, expected, *inputs, **tolerances):
    out = torch.full_like(expected, -1, memory_format=torch.contiguous_format).cuda()
    operator(out, *(tensor.cuda() for tensor in inputs))
    assert_close(out.cpu(), expected, **tolerances)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("type_name", ["float", "half"])
def test_add(type_name, layout):
    a, b = random(2, 136, 129, dtype=getattr(torch, type_name))
    add = getattr(OPERATORS, f"add_{type_name}")
    check(add, torch.add(*layout(a, b)), *layout(a.cuda(), b.cuda()), rtol=0, atol=0)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int8], ids=str)
def test_add_with_casts(dtype, layout):
    a, b = random(2, 136, 129, dtype=torch.float) * 10
    b = b.to(dtype)
    check(OPERATORS.add_float, torch.add(*layout(a, b)), *layout(a.cuda(), b.cuda()), rtol=0, atol=0)


def test_gelu():
    values = random(20_001, dtype=torch.bfloat16)
    check(OPERATORS.gelu_bfloat16, torch.nn.functional.gelu(values), values)


@pytest.mark.parametrize(("shape", "dimension"), REDUCTIONS.values(), ids=REDUCTIONS)
def test_sum(shape, dimension):
    integers = (random(*shape, dtype=torch.float) * 10).round()  # exact in any order
    check(OPERATORS.sum_float, integers.sum(dimension, keepdim=True), integers, rtol=0, atol=0)


@pytest.mark.parametrize(("shape", "dimension"), REDUCTIONS.values(), ids=REDUCTIONS)
def test_argmax(shape, dimension):
    values = random(*shape, dtype=torch.half)
    check(OPERATORS.argmax_half, values.argmax(dimension, keepdim=True), values)


@pytest.mark.parametrize("width", [2, 7, 64, 100, 2048])
def test_softmax(width):
    values = random(19, width, dtype=torch.half)
    check(OPERATORS.softmax_half, values.softmax(1), values)
    check(OPERATORS.log_softmax_float, values.float().log_softmax(1), values.float())
