"""The plugin's own kernels, at the edges of their tiles and in every layout that changes their code.

Most inputs are small integers. Their sums are exact in any order, so results must equal the CPU's.
"""

import functools
import math

import pytest
import torch
from torch.nn import functional


def integers(*shape, dtype=torch.float32):
    return torch.randint(-4, 5, shape).to(dtype)


def among_nans(matrix):
    """The same matrix, at an odd offset in memory that would spoil any sum that read it."""
    rows, columns = matrix.shape
    frame = matrix.new_full((rows + 2, columns + 3), math.nan)
    return frame[1:-1, 2:-1].copy_(matrix)


def stored(matrix, order):
    return among_nans(matrix) if order == "rows" else among_nans(matrix.T).T


def exact_product(a, b):
    """Sums of 16-bit numbers are rounded once."""
    return a @ b if a.is_cuda else (a.double() @ b.double()).to(a.dtype)


@pytest.mark.parametrize("orders", [("rows", "rows"), ("rows", "columns"), ("columns", "rows")], ids="-".join)
def test_products_read_only_their_factors(orders, agree):
    sizes = [(2, 1, 2), (16, 16, 16), (9, 35, 130), (130, 17, 9), (64, 32, 64), (127, 67, 125)]
    for rows, depth, columns in [*sizes, (1, 200, 300), (300, 64, 1), (1, 3, 1)]:
        a, b = integers(rows, depth), integers(depth, columns)
        agree(lambda *factors: exact_product(*map(stored, factors, orders)), a, b, tolerance=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("rows", [1, 13])
def test_products_of_other_types(dtype, rows, agree):
    for depth in (333, 334):  # only the second lets rows of 16 bits start at whole dwords
        a, b = integers(rows, depth, dtype=dtype), integers(50, depth, dtype=dtype)
        agree(lambda a, b: exact_product(a, b.T), a, b, tolerance=0)


def test_few_rows_against_a_large_factor(agree):
    """With one row, a wave takes several groups of columns, and the last wave fewer."""
    for rows in (1, 5):
        agree(functional.linear, integers(rows, 300), integers(301, 300), integers(301), tolerance=0)
    agree(torch.bmm, integers(2, 1, 40), integers(2, 40, 1400), tolerance=0)


def test_an_infinity_stays_in_its_row_and_column(agree):
    """The last step along the depth reads the last element several times."""
    for rows in (1, 5):
        a, b = integers(rows, 19).abs() + 1, integers(7, 19).abs() + 1
        a[-1, -1] = b[2, -1] = math.inf
        agree(functional.linear, a, b, tolerance=0)


def test_addends_of_any_layout(agree):
    for shape in [(), (70,), (9, 1), (9, 70)]:
        addend, a, b = integers(*shape), integers(9, 20), integers(20, 70)
        agree(lambda *operands: torch.addmm(*operands, alpha=2, beta=-3), addend, a, b, tolerance=0)
    agree(lambda addend, a, b: addend.T.addmm(b.T, a.T), addend, a, b, tolerance=0)


@pytest.mark.long
def test_tensors_that_span_more_than_buffer_instructions_reach(agree):
    def spread(matrix):
        far = matrix.new_empty_strided(matrix.shape, (2**29 // (len(matrix) - 2), 1))
        return far.copy_(matrix)

    agree(lambda a, b: (spread(a) @ b, b.T @ spread(a).T), integers(5, 37), integers(37, 20), tolerance=0)
    agree(lambda a, b: functional.linear(a, spread(b)), integers(1, 70), integers(5, 70), tolerance=0)
    convolve = functional.conv1d
    agree(lambda x, w: convolve(spread(x), w, padding=1), integers(4, 30), integers(3, 4, 3), tolerance=0)
    agree(lambda x: spread(x).sum(0), integers(4, 20000), tolerance=0)


# The shapes of the image and of the weight, and the options.
CONVOLUTIONS = {
    "padded": ((2, 5, 23, 19), (18, 5, 3, 3), {"padding": 1}),
    "strided": ((2, 3, 33, 30), (4, 3, 7, 5), {"stride": 2, "padding": (3, 1)}),
    "dilated": ((1, 2, 41, 37), (3, 2, 4, 3), {"stride": (4, 2), "dilation": (6, 3), "padding": (5, 0)}),
    "skipping": ((2, 4, 10, 11), (3, 4, 1, 2), {"stride": 3}),
    "whole": ((5, 2, 6, 6), (3, 2, 6, 6), {}),
    "mostly padding": ((1, 1, 1, 2), (2, 1, 2, 2), {"padding": 4}),
    "pointwise": ((2, 6, 12, 12), (5, 6, 1, 1), {}),
    "depthwise": ((2, 67, 9, 18), (67, 1, 3, 3), {"padding": 1, "groups": 67}),
    "grouped": ((2, 6, 8, 8), (9, 2, 2, 2), {"groups": 3}),
    "no images": ((0, 2, 5, 5), (3, 2, 3, 3), {}),
    "one axis": ((2, 3, 90), (4, 3, 5), {"stride": 3, "padding": 2}),
    "three axes": ((2, 2, 5, 9, 8), (3, 2, 2, 3, 3), {"stride": (1, 2, 1), "padding": 1}),
}


def with_gradients(function, *tensors):
    result = function(*(tensor.requires_grad_() for tensor in tensors))
    return result, torch.autograd.grad(result, tensors, result.detach().sign())


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution_and_its_gradients(name, agree):
    image, weight, options = CONVOLUTIONS[name]
    convolve = getattr(functional, f"conv{len(image) - 2}d")
    tensors = integers(*image), integers(*weight), integers(weight[0])
    agree(lambda *each: with_gradients(lambda *x: convolve(*x, **options), *each), *tensors, tolerance=0)


def test_convolutions_with_channels_last():
    image, weight = integers(2, 6, 9, 7).to(memory_format=torch.channels_last), integers(6, 3, 3, 2)
    for convolve in (functional.conv2d, functional.conv_transpose2d):
        result = convolve(image.cuda(), weight.cuda(), stride=2, padding=1, groups=2)
        assert result.is_contiguous(memory_format=torch.channels_last)
        assert result.cpu().equal(convolve(image, weight, stride=2, padding=1, groups=2))


def test_an_infinity_reaches_only_the_windows_that_hold_it(agree):
    """Padding is read from the nearest element, and the margins of planes are computed too."""
    image, weight = torch.ones(2, 1, 20, 20), torch.ones(1, 1, 3, 3)
    image[0, 0, -1, -1] = image[1, 0, 4, 0] = math.inf
    agree(lambda *each: functional.conv2d(*each, padding=2), image, weight, tolerance=0)
    agree(functional.conv_transpose2d, image, weight, tolerance=0)


def awkward(dtype, *shape):
    """Full of ties, with the extremes of the type."""
    values = integers(*shape, dtype=dtype)
    if dtype.is_floating_point:
        extremes = [math.nan, -math.nan, math.inf, -math.inf, -0.0, torch.finfo(dtype).tiny / 2]
    else:
        extremes = [torch.iinfo(dtype).min, torch.iinfo(dtype).max]
    for extreme in extremes * 3:
        values.scatter_(-1, torch.randint(shape[-1], (*shape[:-1], 1)), torch.full_like(values, extreme))
    return values


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64, torch.int32], ids=str)
@pytest.mark.parametrize("largest", [True, False])
def test_topk_is_the_start_of_a_stable_sort(dtype, largest):
    for length, count in [(15, 1), (70, 7), (1000, 300), (17001, 40)]:
        rows = awkward(dtype, 5, length)
        values, places = rows.T.cuda().topk(count, 0, largest)
        expected = rows.sort(stable=True, descending=largest)
        assert places.T.cpu().equal(expected.indices[:, :count])
        torch.testing.assert_close(values.T.cpu(), expected.values[:, :count], rtol=0, atol=0, equal_nan=True)


def test_topk_of_nothing_but_the_lowest_number():
    places = torch.full((2, 1100), -(2**31), dtype=torch.int32).cuda().topk(400).indices
    assert places.cpu().equal(torch.arange(400).expand(2, -1))


# Each is large enough for its kernels to be fitted to it, and has other blocks than the one before.
LARGE_SHAPES = [(260, 260), (259, 261), (20, 4100), (4100, 20), (9001, 8)]


@pytest.mark.parametrize("shape", LARGE_SHAPES, ids=str)
def test_large_sums(shape, agree):
    agree(lambda x: (x.sum(0), x.sum(1)), integers(*shape), tolerance=0)


def test_large_elementwise_operations(agree):
    for rows, columns in LARGE_SHAPES[:2]:
        agree(torch.add, integers(rows, columns), integers(columns), tolerance=0)
    agree(lambda x: (x[4:] > 0, x[1:-3] > 0), integers(70000, dtype=torch.float16), tolerance=0)


@pytest.mark.long
@pytest.mark.parametrize("shape", LARGE_SHAPES, ids=str)
@pytest.mark.parametrize("dim", [0, 1])
def test_other_large_reductions(shape, dim, agree):
    agree(lambda x: (x.argmax(dim), x.cumsum(dim), x.softmax(dim), x.var(dim), x.sum()), integers(*shape))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64], ids=str)
def test_large_scatters_add_every_term(dtype, agree):
    places, terms = torch.randint(50, (70001,)), integers(70001, dtype=dtype)
    agree(lambda places, terms: terms[:50].scatter_add(0, places, terms), places, terms, tolerance=0)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_scales_between_sizes_are_exact_in_float64(mode, agree):
    image = torch.randn(2, 3, 5, 6, dtype=torch.float64)
    agree(lambda x: functional.interpolate(x, (7, 11), mode=mode), image, tolerance=1e-12)


def test_softmax_of_masked_rows(agree):
    scores = torch.randn(4, 70)
    scores[0], scores[1, 1:], scores[2, 5] = -math.inf, -math.inf, math.nan
    agree(lambda x: (x.softmax(1), torch._safe_softmax(x, 1)), scores)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=str)
def test_ranks_in_long_rows_are_those_of_a_stable_sort(dtype):
    rows = awkward(dtype, 3, 700)
    expected = rows.sort(stable=True)
    for rank in (0, 4, 333, 699):
        values, places = rows.T.cuda().kthvalue(rank + 1, 0)
        assert places.cpu().equal(expected.indices[:, rank])
        torch.testing.assert_close(values.cpu(), expected.values[:, rank], rtol=0, atol=0, equal_nan=True)


def test_medians_of_long_rows(agree):
    rows = torch.randn(3, 300)
    rows[1, 77] = math.nan
    agree(lambda x: (*x.median(1), *x.nanmedian(1)), rows, tolerance=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_large_transpositions(dtype, agree):
    for shape in [(300, 260), (3, 17, 1302), (45, 50, 34)]:
        agree(lambda x: x.mT.contiguous(), torch.randn(shape, dtype=dtype), tolerance=0)
    agree(lambda x: x.permute(3, 1, 0, 2).contiguous(), torch.randn(20, 4, 21, 40, dtype=dtype), tolerance=0)


def test_joining_small_parts(agree):
    def join(x):
        return torch.cat([x[:, :1], x.mT, x[:, :0], x[:1].expand(3, -1, -1), x[:, ::2].double().float()], 1)

    agree(join, torch.randn(3, 9, 9), tolerance=0)
    agree(lambda x: torch.cat([x, x.double(), x > 0]), torch.randn(5), tolerance=0)


def test_arithmetic_in_place(agree):
    """It writes straight to its target only where no other element has yet to read what is there."""
    agree(lambda x, y: x.mul_(x).add_(y), integers(9, 70), integers(70), tolerance=0)
    agree(lambda x, y: x.T.add_(y), integers(9, 70), integers(9), tolerance=0)
    agree(lambda x, y: (x[:, ::2].add_(y), x), integers(9, 70), integers(35), tolerance=0)
    agree(lambda x, y: torch.mul(y, y, out=x.T), integers(9, 70), integers(70, 9), tolerance=0)
    x = integers(600, 3)
    on_gpu = x.cuda()
    assert on_gpu.add_(on_gpu[0].expand(600, 3)).cpu().equal(x + x[0])


# The numbers of queries and of keys, and the widths of keys and of values.
ATTENTIONS = [(1, 5, 64, 64), (1, 70, 64, 64), (70, 70, 64, 64), (20, 33, 7, 130)]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float16, 3e-3)], ids=str)
def test_attention_with_shared_keys(dtype, tolerance, agree):
    for queries, keys, width, value_width in ATTENTIONS:
        shapes = (2, 6, queries, width), (2, 2, keys, width), (2, 2, keys, value_width)
        tensors = [torch.randn(shape).to(dtype) for shape in shapes]
        for causal in (False, True):
            attend = functools.partial(
                functional.scaled_dot_product_attention, is_causal=causal, enable_gqa=True
            )
            agree(attend, *tensors, tolerance=tolerance)


def test_attention_to_an_infinite_value(agree):
    """The last tile of keys overlaps the one before it."""
    query, key, value = torch.randn(1, 1, 2, 64), torch.randn(1, 1, 40, 64), torch.randn(1, 1, 40, 64)
    value[0, 0, 30, 3] = math.inf
    agree(functional.scaled_dot_product_attention, query, key, value)
