"""Checks of the device's data that raise an exception, as they do on the CPU."""

import torch
from torch import Tensor

from rocjitsu_torch import library, programs, waiting
from rocjitsu_torch.errors import require
from rocjitsu_torch.ops.pointwise import number
from rocjitsu_torch.ops.registry import aten, implements


@implements(aten._assert_async.default, aten._assert_async.msg)
def assert_true(
    condition: Tensor,
    message: str = "Expected Tensor with single nonzero value, but got zero",
    error: type[Exception] = RuntimeError,
) -> None:
    """Where waiting for the device is forbidden or reported, a kernel checks and traps, as on a card."""
    require(condition.numel() == 1)
    if torch.cuda.is_current_stream_capturing() or waiting.debug_mode():
        library.spoil_recording()
        programs.run("assert_true", condition.view(1), message)
    elif not condition.item():
        raise error(message)


def assert_within(
    values: Tensor, low: float, high: float, message: str, error: type[Exception] = RuntimeError
) -> None:
    if values.numel():
        bounds = number(low, values.dtype), number(high, values.dtype)
        assert_true(programs.run("all_within", values.flatten(), *bounds), message, error)
