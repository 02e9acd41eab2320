"""Sums of over 1,000 terms, and how far a result may be from that of float64."""

import torch
from torch.nn import functional

TERMS = 1200


def gradient_of(function, tensor):
    tensor = tensor.detach().requires_grad_()
    result = function(tensor)
    return torch.autograd.grad(result, tensor, torch.ones_like(result))[0]


def to_one_place(x):
    return torch.zeros(len(x), dtype=torch.int64, device=x.device)


def square(x):
    return x[: 33 * 33].view(1, 1, 33, 33)


# Each takes TERMS positive numbers, so that nothing cancels and a running sum of 16 bits would stall.
LONG_SUMS = {
    "sum": lambda x: x.sum(),
    "mean": lambda x: x.view(-1, 1).expand(-1, 3).mean(0),
    "cumsum": lambda x: x.cumsum(0),
    "var": lambda x: x.var(),
    "norm": lambda x: x.norm(),
    "softmax": lambda x: x.softmax(0),
    "mse_loss": lambda x: functional.mse_loss(x, -x, reduction="sum"),
    "nll_loss": lambda x: functional.nll_loss(x[:, None], to_one_place(x), x[:1]),
    "dot": lambda x: x @ x,
    "addmm": lambda x: x[:2].addmm(x.expand(2, -1), x.expand(2, -1).T),
    "index_add": lambda x: x[:2].index_add(0, to_one_place(x), x, alpha=0.3),
    "index_put": lambda x: x[:2].index_put((to_one_place(x),), x, accumulate=True),
    "put": lambda x: x[:2].put(to_one_place(x), x, accumulate=True),
    "scatter_add": lambda x: x[:2].scatter_add(0, to_one_place(x), x),
    "scatter_reduce": lambda x: x[:2].scatter_reduce(0, to_one_place(x), x, "mean"),
    "embedding_bag": lambda x: functional.embedding_bag(to_one_place(x)[None], x.view(-1, 2), mode="sum"),
    "embedding_backward": lambda x: gradient_of(
        lambda table: functional.embedding(to_one_place(x), table), x[:4].view(2, 2)
    ),
    "convolution": lambda x: functional.conv2d(square(x), square(x), x[:1]),
    "convolution_backward": lambda x: gradient_of(
        lambda image: functional.conv1d(image, x[None, None], padding=TERMS - 1), x[None, None, :2]
    ),
    "adaptive_avg_pool2d": lambda x: functional.adaptive_avg_pool2d(square(x), (1, 2)),
    "interpolate_backward": lambda x: gradient_of(
        lambda row: functional.interpolate(row, TERMS, mode="linear"), x[None, None, :1]
    ),
    "unfold_backward": lambda x: gradient_of(lambda row: row.unfold(0, 1001, 1), torch.cat([x, x[:801]])),
}


def long_sum(name, dtype):
    """Its results on the GPU, on the CPU, and on the CPU in float64."""
    terms = (torch.rand(TERMS, generator=torch.Generator().manual_seed(0)) + 0.5).to(dtype)
    function = LONG_SUMS[name]
    return function(terms.cuda()).cpu(), function(terms), function(terms.double())


def check_long_sum(name, dtype):
    assert_within_bound(*long_sum(name, dtype))


def unit_at(exact, dtype):
    """The distance between neighbouring numbers of the type."""
    about = torch.finfo(dtype)
    return exact.abs().clamp(min=about.tiny).log2().floor().exp2() * about.eps


def assert_within_bound(actual, on_cpu, exact):
    """No element is further from `exact` than twice the CPU's largest error, plus one unit."""
    if actual.is_complex():
        actual, on_cpu, exact = (torch.view_as_real(each.resolve_conj()) for each in (actual, on_cpu, exact))
    dtype = actual.dtype
    actual, on_cpu, exact = (each.detach().double() for each in (actual, on_cpu, exact))
    finite = on_cpu.isfinite() & exact.isfinite()
    allowed = 2 * (on_cpu - exact)[finite].abs().max() if finite.any() else 0
    excess = (actual - exact).abs() / (allowed + unit_at(exact, dtype))
    right = (excess <= 1) | (actual == on_cpu) | (actual.isnan() & on_cpu.isnan())
    right |= actual == exact.to(dtype)  # which may be an overflow that the CPU does not reach
    assert right.all(), (
        f"{excess[~right].max():.3g} times the bound: {actual[~right][0]:.9g} where the CPU has"
        f" {on_cpu[~right][0]:.9g} and float64 {exact[~right][0]:.9g}"
    )
