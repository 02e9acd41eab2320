"""The PyTorch forms of the kernels that quantize to fp8, against NumPy. They run on the CPU here."""

import ml_dtypes
import numpy as np
import pytest
import torch

from rocjitsu_vllm import fp8

# The largest number that vLLM uses of each format.
FORMATS = {"float8_e4m3fn": 448, "float8_e4m3fnuz": 224}
ROWS, COLUMNS = 4, 8


@pytest.fixture(params=FORMATS)
def name(request):
    return request.param


@pytest.fixture
def values():
    """The rows differ in size by factors of ten."""
    numbers = np.random.default_rng(0).normal(size=(ROWS, COLUMNS)) * 10.0 ** np.arange(-2, 2)[:, None]
    return numbers.astype(np.float16)


def room(name, rows=ROWS, columns=COLUMNS):
    return torch.zeros(rows, columns).to(getattr(torch, name))


def assert_rounded(result, quotients, name):
    expected = quotients.clip(-FORMATS[name], FORMATS[name]).astype(getattr(ml_dtypes, name))
    np.testing.assert_array_equal(result.float().numpy(), expected.astype(np.float32))


def largest_in_groups(values, size):
    return np.abs(values.astype(np.float64)).reshape(ROWS, -1, size).max(-1)


@pytest.mark.parametrize(
    ("block", "scale_shape", "group_shape"),
    [
        ((ROWS, COLUMNS), (), None),
        ((1, COLUMNS), (ROWS,), [1, -1]),
        ((ROWS, 1), (COLUMNS,), [-1, 1]),
        ((2, 2), (2, 4), None),
        ((1, 4), (ROWS, 2), [1, 4]),
    ],
)
def test_given_scales_serve_their_blocks_and_saturate(name, values, block, scale_shape, group_shape):
    grid = np.random.default_rng(1).uniform(0.005, 0.015, (ROWS // block[0], COLUMNS // block[1]))
    result, scale = room(name), torch.tensor(grid, dtype=torch.float32).reshape(scale_shape)
    fp8.static_scaled_fp8_quant(result, torch.tensor(values), scale, group_shape)
    assert_rounded(result, values / np.kron(grid, np.ones(block)), name)
    assert result.float().abs().max() == FORMATS[name]


@pytest.mark.parametrize(("shape", "group_shape"), [((ROWS,), None), ((ROWS,), [-1, 1]), ((2, 2), [1, 4])])
def test_scales_that_do_not_fit_are_refused(name, values, shape, group_shape):
    with pytest.raises(RuntimeError, match="group_shape"):
        fp8.static_scaled_fp8_quant(room(name), torch.tensor(values), torch.ones(shape), group_shape)


def test_one_scale_for_all_and_rows_of_padding(name, values):
    result, scale = room(name, rows=ROWS + 2), torch.empty(1)
    fp8.dynamic_scaled_fp8_quant(result, torch.tensor(values), scale)
    expected = float(np.abs(values).max()) / FORMATS[name]
    assert scale.item() == pytest.approx(expected)
    assert_rounded(result, np.pad(values.astype(np.float64) / expected, ((0, 2), (0, 0))), name)


def test_zeros_stay_zeros(name):
    result, scale = room(name), torch.empty(1)
    fp8.dynamic_scaled_fp8_quant(result, torch.zeros(ROWS, COLUMNS), scale)
    assert not (result.float() * scale).any()


def test_a_scale_for_each_token_between_its_bounds(name, values):
    values[0] = 0
    result, scales, bound = room(name), torch.empty(ROWS, 1), 5.0
    fp8.dynamic_per_token_scaled_fp8_quant(result, torch.tensor(values), scales, torch.tensor(bound))
    expected = largest_in_groups(values, COLUMNS).clip(1 / 512, bound) / FORMATS[name]
    np.testing.assert_allclose(scales, expected, rtol=1e-6)
    assert_rounded(result, values / expected, name)


@pytest.mark.parametrize("powers_of_two", [False, True])
def test_a_scale_for_each_group(name, values, powers_of_two):
    result, scales, limit = room(name), torch.empty(2, ROWS).T, FORMATS[name]
    layout = (True, False)
    fp8.per_token_group_fp8_quant(
        torch.tensor(values), result, scales, 4, 1e-10, -limit, limit, powers_of_two, *layout
    )
    expected = largest_in_groups(values, 4) / limit
    if powers_of_two:
        expected = 2 ** np.ceil(np.log2(expected))
    np.testing.assert_allclose(scales, expected, rtol=1e-6)
    assert_rounded(result, values / expected.repeat(4, 1), name)


def test_gating_and_quantizing_in_one(name, values):
    gate, value = np.split(values.astype(np.float64), 2, axis=1)
    gated = gate / (1 + np.exp(-gate)) * value
    result, scales = room(name, columns=COLUMNS // 2), torch.empty(ROWS, 2)
    fp8.silu_and_mul_quant(result, torch.tensor(values).float(), torch.tensor(0.3))
    assert_rounded(result, gated / 0.3, name)

    fp8.silu_and_mul_per_block_quant(result, torch.tensor(values), scales, 2)
    expected = largest_in_groups(gated, 2).clip(min=1 / 512) / FORMATS[name]
    np.testing.assert_allclose(scales, expected, rtol=1e-5)
    assert_rounded(result, gated / expected.repeat(2, 1), name)
