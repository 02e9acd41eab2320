"""Packs a launch's arguments as the kernel's metadata describes them.

The hidden arguments are filled in as by HIP's `rocclr/device/rocm/rocvirtual.cpp`.
"""

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rocjitsu.code.reading import BadCode
from rocjitsu.isa.apertures import LDS_APERTURE, SCRATCH_APERTURE

MAX_KERNARG_BYTES = 1 << 20
_FLOAT_CODES = {2: "<e", 4: "<f", 8: "<d"}
_HIDDEN = "hidden_"
_VALUES = ("by_value", "dynamic_shared_pointer")  # a pointer to the LDS is an offset in it


class LaunchShape(NamedTuple):
    """The size of a launch, as the hidden arguments tell it to the kernel."""

    grid: tuple[int, int, int]  # in workgroups
    block: tuple[int, int, int]
    dimensions: int
    dynamic_lds_bytes: int


class KernelParameter(NamedTuple):
    """The place of one argument in the kernarg segment, with its `.value_kind`."""

    kind: str
    offset: int
    size: int


def parameters_of(description: dict[str, Any]) -> list[KernelParameter]:
    """The parameters in a kernel's entry of the metadata. Raises BadCode."""
    listed = description.get(".args", [])
    return [_parameter(argument) for argument in (listed if isinstance(listed, list) else [listed])]


def _parameter(argument: object) -> KernelParameter:
    match argument:
        case {".value_kind": str(kind), ".offset": int(offset), ".size": int(size)}:
            if 0 <= offset < offset + size <= MAX_KERNARG_BYTES:
                return KernelParameter(kind, offset, size)
    raise BadCode("its metadata describes a kernel's argument wrongly")


def pack(
    parameters: Sequence[KernelParameter],
    arguments: Sequence[Any],
    shape: LaunchShape,
    place: Callable[[Any], int],
) -> bytearray:
    """Builds the kernarg segment. `place` maps an array for the GPU and returns its address."""
    explicit = [parameter for parameter in parameters if not parameter.kind.startswith(_HIDDEN)]
    if len(arguments) != len(explicit):
        raise TypeError(f"the kernel takes {len(explicit)} arguments, not {len(arguments)}")
    hidden = _hidden_values(shape)
    given = dict(zip(explicit, arguments, strict=True))
    packed = bytearray(max((parameter.offset + parameter.size for parameter in parameters), default=0))
    for position, parameter in enumerate(parameters):
        value = given.get(parameter, hidden.get(parameter.kind.removeprefix(_HIDDEN), 0))
        try:
            packed[parameter.offset : parameter.offset + parameter.size] = _encode(parameter, value, place)
        except (TypeError, OverflowError) as error:
            raise type(error)(f"argument {position}: {error}") from None
    return packed


def _hidden_values(shape: LaunchShape) -> dict[str, int]:
    """The hidden arguments that are not 0. Offsets, remainders and the runtime's services all are."""
    return {
        **{f"block_count_{axis}": count for axis, count in zip("xyz", shape.grid, strict=True)},
        **{f"group_size_{axis}": size for axis, size in zip("xyz", shape.block, strict=True)},
        "grid_dims": shape.dimensions,
        "dynamic_lds_size": shape.dynamic_lds_bytes,
        "shared_base": LDS_APERTURE >> 32,
        "private_base": SCRATCH_APERTURE >> 32,
    }


def _encode(parameter: KernelParameter, value: Any, place: Callable[[Any], int]) -> bytes:
    size = parameter.size
    if parameter.kind == "global_buffer":
        if value is not None and not isinstance(value, np.ndarray):
            raise TypeError(f"a pointer takes a NumPy array or None, not {type(value).__name__}")
        value = 0 if value is None else place(value)
    elif parameter.kind not in _VALUES and not parameter.kind.startswith(_HIDDEN):
        raise TypeError(f"arguments of the kind {parameter.kind} are not supported")

    if isinstance(value, np.generic | bytes):
        encoded = value if isinstance(value, bytes) else value.tobytes()
        if len(encoded) != size:
            raise TypeError(f"it has {size} bytes, not {len(encoded)}")
        return encoded
    if isinstance(value, int):
        return value.to_bytes(size, "little", signed=value < 0)
    if isinstance(value, float) and size in _FLOAT_CODES:
        return struct.pack(_FLOAT_CODES[size], value)
    raise TypeError(f"a value of {size} bytes cannot be made from {type(value).__name__}")
