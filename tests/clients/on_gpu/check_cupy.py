import cupy
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal


def test_numpy_interface(array_function, matrices):
    actual = array_function(cupy, *map(cupy.asarray, matrices))
    assert_allclose(actual.get(), array_function(np, *matrices), rtol=1e-4, atol=1e-4)


def test_raw_kernel():
    source = """
    extern "C" __global__ void triple(int *values, int count) {
        int index = blockIdx.x * blockDim.x + threadIdx.x;
        if (index < count) values[index] *= 3;
    }"""
    triple, values = cupy.RawKernel(source, "triple"), cupy.asarray(np.arange(1000, dtype="int32"))
    for _ in range(5):
        triple((4,), (256,), (values, np.int32(len(values))))
    assert_array_equal(values.get(), np.arange(1000) * 3**5)


def test_random_numbers():
    samples = cupy.random.RandomState(0).normal(3, 2, size=20_000, dtype="float32").get()
    assert_allclose([samples.mean(), samples.std()], [3, 2], atol=0.05)
