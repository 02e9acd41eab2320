"""Times everyday.cl on PoCL at the sizes of everyday.hip, checks the results, and prints seconds as JSON."""

import ctypes
import json
import sys
import time
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

OPENCL = ctypes.CDLL("libOpenCL.so.1")
CPU_DEVICE, COPY_HOST_POINTER = c_uint64(2), c_uint64(32)
ROUNDS = 6
RANDOM = np.random.default_rng(1)

Array = NDArray[Any]


def call(function: str, *arguments: object) -> None:
    if status := getattr(OPENCL, function)(*arguments):
        sys.exit(f"{function} failed with error {status}")


def create(kind: str, *arguments: object) -> c_void_p:
    function = getattr(OPENCL, f"clCreate{kind}")
    function.restype = c_void_p
    created = c_void_p(function(*arguments, byref(status := c_int())))
    if status:
        sys.exit(f"clCreate{kind} failed with error {status.value}")
    return created


class Program:
    """The kernels, built for the first platform's CPU."""

    def __init__(self) -> None:
        call("clGetPlatformIDs", 1, byref(platform := c_void_p()), None)
        call("clGetDeviceIDs", platform, CPU_DEVICE, 1, byref(device := c_void_p()), None)
        self._context = create("Context", None, 1, byref(device), None, None)
        self._queue = create("CommandQueue", self._context, device, c_uint64(0))
        source = c_char_p(Path(__file__).with_name("everyday.cl").read_bytes())
        self._program = create("ProgramWithSource", self._context, 1, byref(source), None)
        call("clBuildProgram", self._program, 0, None, b"", None, None)

    def time(
        self, name: str, grid: list[int], group: list[int], inputs: list[Array], expected: Array, *sizes: int
    ) -> float:
        """The best time of a kernel that takes its inputs, its output and then any sizes."""
        result = np.zeros_like(expected)
        buffers = [self._buffer(array) for array in (*inputs, result)]
        kernel = create("Kernel", self._program, name.encode())
        arguments: list[c_void_p | c_int] = [*buffers, *map(c_int, sizes)]
        for index, argument in enumerate(arguments):
            call("clSetKernelArg", kernel, index, c_size_t(ctypes.sizeof(argument)), byref(argument))
        shape = [(c_size_t * len(grid))(*extents) for extents in (grid, group)]
        whole = (c_size_t(0), c_size_t(result.nbytes), c_void_p(result.ctypes.data))
        times = []
        for _ in range(ROUNDS):
            call("clEnqueueWriteBuffer", self._queue, buffers[-1], True, *whole, 0, None, None)
            start = time.perf_counter()
            call("clEnqueueNDRangeKernel", self._queue, kernel, len(grid), None, *shape, 0, None, None)
            call("clFinish", self._queue)
            times.append(time.perf_counter() - start)
        call("clEnqueueReadBuffer", self._queue, buffers[-1], True, *whole, 0, None, None)
        np.testing.assert_allclose(result, expected, rtol=0, atol=0.05, err_msg=name)
        return min(times)

    def _buffer(self, array: Array) -> c_void_p:
        size, data = c_size_t(array.nbytes), c_void_p(array.ctypes.data)
        return create("Buffer", self._context, COPY_HOST_POINTER, size, data)


def floats(*shape: int) -> Array:
    return (RANDOM.integers(-128, 129, shape) / 128).astype(np.float32)


def tree_sum(program: Program) -> float:
    values = floats(1 << 16, 256)
    return program.time("tree_sum", [values.size], [256], [values], values.sum(1))


def stencil(program: Program) -> float:
    side, padded = 3000, 3008
    a = floats(side, side)
    inner = a[1:-1, :-2] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1] - 4 * a[1:-1, 1:-1]
    return program.time("stencil", [padded, padded], [16, 16], [a], np.pad(inner, 1), side)


def histogram(program: Program) -> float:
    values = RANDOM.integers(0, 256, 1 << 24, np.uint8)
    counts = np.bincount(values).astype(np.uint32)
    return program.time("histogram", [512 * 256], [256], [values], counts, values.size)


def sparse(program: Program) -> float:
    rows = 1 << 18
    starts = np.cumsum([0, *RANDOM.integers(1, 32, rows)], dtype=np.int32)
    columns, values, x = RANDOM.integers(0, rows, starts[-1], np.int32), floats(starts[-1]), floats(rows)
    sums = np.add.reduceat(values * x[columns], starts[:-1])
    return program.time("sparse", [rows], [256], [starts, columns, values, x], sums)


def bodies(program: Program) -> float:
    count = 8192
    places = floats(3, count)
    offsets = (places - places[:, [body]] for body in range(count))
    pulls = np.array([(d[0] * ((d * d).sum(0) + 1) ** -1.5).sum() for d in offsets], np.float32)
    return program.time("bodies", [count], [256], list(places), pulls, count)


def private_table(program: Program) -> float:
    count, rounds = 1 << 15, 256
    at = seeds = RANDOM.integers(0, 1 << 32, count, np.uint32)
    tables = seeds[:, None] * np.arange(1, 257, dtype=np.uint32)
    for step in range(rounds):
        chosen = np.arange(count), (at >> 8) & 255
        at = tables[chosen] = tables[chosen] + at + np.uint32(step)
    return program.time("private_table", [count], [256], [seeds], at, rounds)


def main() -> None:
    program = Program()
    cases = (tree_sum, stencil, histogram, sparse, bodies, private_table)
    print(json.dumps({case.__name__: case(program) for case in cases}))


if __name__ == "__main__":
    main()
