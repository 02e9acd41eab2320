"""Losses whose decompositions leave out a check of the data."""

from typing import Any

from torch import Tensor

from rocjitsu_torch import programs
from rocjitsu_torch.ops.assertions import assert_within
from rocjitsu_torch.ops.registry import aten, implements


@implements(aten.binary_cross_entropy.default, rehearsed=True)
def binary_cross_entropy(probabilities: Tensor, targets: Tensor, *options: Any) -> Any:
    assert_within(probabilities, 0, 1, "all elements of input should be between 0 and 1")
    assert_within(targets, 0, 1, "all elements of target should be between 0 and 1")
    return programs.run(aten.binary_cross_entropy.default, probabilities, targets, *options)
