"""Copies of plain bits within the device, through the kernels in compiler/kernels/copying.py."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rocjitsu_torch import settings, tuning
from rocjitsu_torch.compiler.structures import Copy
from rocjitsu_torch.handwritten import launch
from rocjitsu_torch.launching import blocks_covering
from rocjitsu_torch.ops.layout import CommonLayout
from rocjitsu_torch.ops.products import has_wide_rows

INTEGER_OF_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}

_BLOCK = 64
_COPIES_AT_ONCE = 2
_FEWEST_DIMS = 3  # so that most copies share their code
_ROWS, _COLUMNS = 128, 64  # of a tile that is transposed
_LINE = 64  # bytes that one step of a transposition reads of each column
_FEWEST_COLUMNS = 16


def is_small(tensor: Tensor) -> bool:
    """Whether a launch and its compilation cost more than the elements do."""
    return not tuning.is_large(tensor.numel(), 1)


def copy_several(pairs: Sequence[tuple[Tensor, Tensor]]) -> None:
    """Each pair is a target and its source, of one type."""
    collapsed = [_collapsed(*pair) for pair in pairs if pair[0].numel()]
    for first in range(0, len(collapsed), _COPIES_AT_ONCE):
        copies = tuple(_describe(*pair) for pair in collapsed[first : first + _COPIES_AT_ONCE])
        workgroups = blocks_covering(max(copy.elements for copy in copies), _BLOCK)
        launch("copy_several", workgroups, copies, ARCH=settings.ARCH, BLOCK=_BLOCK)


def try_transposing(target: Tensor, source: Tensor) -> bool:
    """Makes the copy if the two are contiguous along different dimensions, and those are long enough."""
    target, source = _collapsed(target, source)
    if target.stride(-1) != 1 or 1 not in source.stride()[:-1]:
        return False
    target, source = (each.movedim(source.stride().index(1), -2) for each in (target, source))
    *_, rows, columns = target.shape
    height = rows * target.itemsize
    if height < _LINE or height % 4 or columns < _FEWEST_COLUMNS or not has_wide_rows(source.mT):
        return False
    tiles = target.shape[:-2].numel() * blocks_covering(rows, _ROWS) * blocks_covering(columns, _COLUMNS)
    launch("transpose", tiles, _describe(target, source), ARCH=settings.ARCH, ROWS=_ROWS, COLUMNS=_COLUMNS)
    return True


def _collapsed(target: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
    layout, bits = CommonLayout([target, source]), INTEGER_OF_SIZE[target.itemsize]
    target, source = (layout.collapse(each.view(bits)) for each in (target, source))
    leading = (None,) * (_FEWEST_DIMS - target.dim())
    return target[leading], source[leading]


def _describe(target: Tensor, source: Tensor) -> Copy:
    return Copy(target, source, target.numel(), tuple(target.shape), target.stride(), source.stride())
