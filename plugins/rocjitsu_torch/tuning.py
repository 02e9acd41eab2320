"""Fits a kernel of Inductor's to a large launch. Small launches share one form, and so compile only once.

A fitted kernel has blocks that suit the sizes, takes several of them in each wave, and knows what lets
Triton use wide accesses and buffer instructions.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from rocjitsu_torch import compiled, launching
from rocjitsu_torch.compiler.messages import Axis, KernelRequest, Parameter, Template

_LARGE = 1 << 16  # elements
_ELEMENTS_PER_WAVE = 1 << 13  # enough to outweigh its start, and few enough to keep several threads busy
_VECTOR = 4  # elements of a lane in a wide access
_WIDEST_ACCESS = 16  # bytes; the alignment that is part of a tape's signature
_SHORT = 16  # a size below this says little about how memory is read
_LONGEST_CHAIN = 1024  # of additions, past which a sum should have more parts to stay exact


class _Blocks(NamedTuple):
    kept: int
    reduced: int


def is_large(kept: int, reduced: int) -> bool:
    return kept * reduced >= _LARGE


def launch(name: str, template: Template, arguments: Sequence[Any], kept: int, reduced: int) -> None:
    """The kernel reduces `reduced` elements to each of `kept` results."""
    blocks = _blocks(template.axis, kept, reduced)
    extent = "r0_numel" if template.axis is Axis.REDUCED else "xnumel"
    named = dict(zip(template.types, arguments, strict=True))
    wide = _suits_wide_accesses(named, reduced if template.axis is Axis.REDUCED else kept)
    parameters = [
        _parameter(type_, named[key], wide and (key == extent or "numel" not in key), template.has_atomics)
        for key, type_ in template.types.items()
    ]
    whole = wide and kept % blocks.kept == reduced % blocks.reduced == 0
    constants = template.constants | {"XBLOCK": blocks.kept, "WHOLE": whole}
    if template.axis is not Axis.POINTWISE:
        constants["R0_BLOCK"] = blocks.reduced
    kernel = compiled.kernel(KernelRequest(name, (*parameters, Parameter("i32")), constants, template.source))
    steps = launching.blocks_covering(_ELEMENTS_PER_WAVE, blocks.kept * reduced)
    launching.launch(kernel, launching.blocks_covering(kept, blocks.kept * steps), [*arguments, steps])


def _blocks(axis: Axis, kept: int, reduced: int) -> _Blocks:
    """Lanes go along contiguous memory. Rows that share a wave also share the exchanges between its lanes."""
    if axis is Axis.POINTWISE:
        return _Blocks(256, 1)
    if kept == 1:
        return _Blocks(1, 256)
    if reduced <= _SHORT:
        return _Blocks(256, 1) if axis is Axis.KEPT else _Blocks(64, 1)
    if axis is Axis.REDUCED:
        return _Blocks(4, 64) if reduced <= _LONGEST_CHAIN else _Blocks(1, 256)
    if kept <= _SHORT:
        return _Blocks(1 << (kept - 1).bit_length(), 32)
    return _Blocks(256, 4) if kept >= 256 and reduced <= 4 * _LONGEST_CHAIN else _Blocks(64, 16)


def _suits_wide_accesses(arguments: Mapping[str, Any], extent: int) -> bool:
    """If only some accesses were wide, the lanes of the others would no longer follow each other."""
    sizes = [size for name, size in arguments.items() if name.startswith("ks") and size >= _SHORT]
    return all(size % _VECTOR == 0 for size in (extent, *sizes))


def _parameter(type_: str, argument: Any, wide: bool, has_atomics: bool) -> Parameter:
    if isinstance(argument, Tensor):
        aligned = wide and argument.data_ptr() % _WIDEST_ACCESS == 0
        multiple = min(_VECTOR * argument.itemsize, _WIDEST_ACCESS) if aligned else 1
        return Parameter(type_, multiple, launching.is_small(argument) and not has_atomics)
    return Parameter(type_, _VECTOR if wide and type_ in ("i32", "i64") and argument % _VECTOR == 0 else 1)
