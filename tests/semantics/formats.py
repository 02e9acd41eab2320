"""The element types of matrix instructions and conversions, by way of NumPy and ml_dtypes."""

import ml_dtypes
import numpy as np

from rocjitsu.isa.targets import GFX942

_TYPES = {
    "f64": (np.float64, 64),
    "f32": (np.float32, 32),
    "xf32": (np.float32, 32),
    "f16": (np.float16, 16),
    "bf16": (ml_dtypes.bfloat16, 16),
    "fp8": (ml_dtypes.float8_e4m3fn, 8),
    "bf8": (ml_dtypes.float8_e5m2, 8),
    "fp6": (ml_dtypes.float6_e2m3fn, 6),
    "bf6": (ml_dtypes.float6_e3m2fn, 6),
    "fp4": (ml_dtypes.float4_e2m1fn, 4),
    "i32": (np.int32, 32),
    "i8": (np.int8, 8),
    "u8": (np.uint8, 8),
    "i4": (ml_dtypes.int4, 4),
    "u4": (ml_dtypes.uint4, 4),
}
_GFX942_TYPES = {"fp8": ml_dtypes.float8_e4m3fnuz, "bf8": ml_dtypes.float8_e5m2fnuz}


def dtype(name, target):
    return np.dtype(_GFX942_TYPES[name] if target == GFX942 and name in _GFX942_TYPES else _TYPES[name][0])


def bits(name):
    return _TYPES[name][1]


def codes(values):
    return values.view(f"u{values.itemsize}")


def pack(elements, width):
    """Registers by lanes, from codes by element and lane. The last register is filled with zeros."""
    stream = ((elements.T.astype(np.uint64)[..., None] >> np.arange(width, dtype=np.uint64)) & 1).astype(
        np.uint8
    )
    stream = stream.reshape(len(stream), -1)
    stream = np.pad(stream, ((0, 0), (0, -stream.shape[1] % 32)))
    return np.ascontiguousarray(np.packbits(stream, axis=1, bitorder="little")).view(np.uint32).T


def unpack(registers, width):
    stream = np.unpackbits(np.ascontiguousarray(registers.T).view(np.uint8), axis=1, bitorder="little")
    stream = stream.reshape(len(stream), -1, width).astype(np.uint64)
    return (stream << np.arange(width, dtype=np.uint64)).sum(axis=2, dtype=np.uint64).T


def values(elements, kind):
    return elements.astype(f"u{kind.itemsize}").view(kind).astype(np.float64)
