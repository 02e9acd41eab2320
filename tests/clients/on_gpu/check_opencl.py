import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.clmath
import pytest
from numpy.testing import assert_allclose, assert_array_equal

SOURCE = """
kernel void triple(global int *values) { values[get_global_id(0)] *= 3; }

kernel void transpose(global const float *in, global float *out, local float *tile) {
    int x = get_local_id(0), y = get_local_id(1), side = get_local_size(0), width = get_global_size(0);
    tile[y * side + x] = in[get_global_id(1) * width + get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[(get_group_id(0) * side + y) * width + get_group_id(1) * side + x] = tile[x * side + y];
}

kernel void histogram(global const uchar *bytes, global int *counts) {
    atomic_inc(&counts[bytes[get_global_id(0)]]);
}

kernel void greet(void) { printf("work item %d\\n", (int)get_global_id(0)); }
"""


@pytest.fixture(scope="module")
def queue():
    (platform,) = (platform for platform in cl.get_platforms() if platform.name.startswith("AMD"))
    return cl.CommandQueue(cl.Context(platform.get_devices(cl.device_type.GPU)))


@pytest.fixture(scope="module")
def program(queue):
    return cl.Program(queue.context, SOURCE).build()


def test_repeated_launches(queue, program):
    triple, values = program.triple, cl.array.to_device(queue, np.arange(1000, dtype="int32"))
    for _ in range(5):
        triple(queue, values.shape, None, values.data)
    assert_array_equal(values.get(), np.arange(1000) * 3**5)


def test_local_memory(queue, program, matrices):
    source, result = (cl.array.to_device(queue, matrix) for matrix in matrices)
    program.transpose(queue, source.shape, (16, 16), source.data, result.data, cl.LocalMemory(16 * 16 * 4))
    assert_array_equal(result.get(), matrices[0].T)


def test_atomics_with_a_buffer_in_host_memory(queue, program):
    data = np.random.default_rng(0).integers(256, size=50_000, dtype="uint8")
    in_place = cl.Buffer(queue.context, cl.mem_flags.READ_ONLY | cl.mem_flags.USE_HOST_PTR, hostbuf=data)
    counts = cl.array.zeros(queue, 256, "int32")
    program.histogram(queue, data.shape, None, in_place, counts.data)
    assert_array_equal(counts.get(), np.bincount(data))


def test_printf_with_a_global_offset(queue, program, capfd):
    program.greet(queue, (2,), None, global_offset=(40,)).wait()
    assert sorted(capfd.readouterr().out.splitlines()) == ["work item 40", "work item 41"]


def test_library_functions_in_double_precision(queue):
    values = np.linspace(-100, 100, 1001)
    assert_allclose(cl.clmath.sin(cl.array.to_device(queue, values)).get(), np.sin(values), atol=1e-15)


def test_reduction_and_scan(queue):
    values = np.arange(10_000, dtype="int32") % 17
    on_gpu = cl.array.to_device(queue, values)
    assert cl.array.sum(on_gpu).get() == values.sum()
    assert_array_equal(cl.array.cumsum(on_gpu).get(), values.cumsum())
