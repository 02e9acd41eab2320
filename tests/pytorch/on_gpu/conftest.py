"""The check_*.py files here are ordinary PyTorch tests, which test_on_gpu.py runs under rocjitsu-run."""

import pytest


@pytest.fixture(autouse=True)
def seeded():
    import torch

    torch.manual_seed(0)


@pytest.fixture
def agree():
    """Checks that a function gives on the GPU what it gives on the CPU, when recorded and when replayed."""
    import torch
    from torch.utils._pytree import tree_map_only

    def check(function, *arguments, tolerance=1e-5):
        expected = function(*tree_map_only(torch.Tensor, torch.clone, arguments))
        kept = []  # so that the replay gets other addresses
        for _ in range(2):
            moved = tree_map_only(torch.Tensor, torch.Tensor.cuda, arguments)
            kept.append((moved, function(*moved)))
            actual = tree_map_only(torch.Tensor, torch.Tensor.cpu, kept[-1][1])
            torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)

    return check
