"""The application's own use of Triton and Inductor. Each needs kernels to have run."""

import pytest
import torch
import triton
import triton.language as tl

from rocjitsu_torch import settings


@triton.autotune([triton.Config({"BLOCK": block}) for block in (64, 128, 256, 512)], key=["count"])
@triton.jit
def scale(out, values, count, factor, BLOCK: tl.constexpr):
    element = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + element, tl.load(values + element, element < count) * factor, element < count)


@pytest.mark.parametrize(("which", "tried"), [("first", [64]), ("all", [64, 128, 256, 512])])
def test_configurations_of_an_autotuned_kernel_are_tried_once(which, tried, monkeypatch):
    monkeypatch.setattr(settings, "AUTOTUNE", which)
    scale.cache.clear()
    values = torch.randn(1000)
    out = torch.empty(1000, device="cuda")
    blocks = []

    def grid(configuration):
        blocks.append(configuration["BLOCK"])
        return [triton.cdiv(len(values), configuration["BLOCK"])]

    scale[grid](out, values.cuda(), len(values), 3.0)
    assert torch.equal(out.cpu(), values * 3)
    assert blocks == [*tried, 64]


def test_torch_compile():
    def function(x, weight):
        return torch.relu(x @ weight + 1).softmax(-1).sum(0)

    x, weight = torch.randn(20, 30), torch.randn(30, 40)
    compiled = torch.compile(function, fullgraph=True)
    torch.testing.assert_close(compiled(x.cuda(), weight.cuda()).cpu(), function(x, weight))
