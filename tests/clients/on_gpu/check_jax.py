from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

# Naming the platform keeps JAX from quietly choosing the CPU.
GPU, CPU = jax.devices("rocm")[0], jax.devices("cpu")[0]
jax.config.update("jax_default_matmul_precision", "highest")


def run_on(device, function, *arguments):
    return jax.device_get(jax.jit(function)(*jax.device_put(arguments, device)))


def test_numpy_interface(array_function, matrices):
    actual = run_on(GPU, partial(array_function, jnp), *matrices)
    assert_allclose(actual, array_function(np, *matrices), rtol=1e-4, atol=1e-4)


def test_gradient_of_a_classifier(matrices):
    def loss(weights, inputs):
        return -jnp.trace(jax.nn.log_softmax(jax.nn.gelu(inputs @ weights) @ weights / 8))

    actual, expected = (run_on(device, jax.grad(loss), *matrices) for device in (GPU, CPU))
    assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)


def test_random_bits():
    def draw(seed):
        return jax.random.bits(jax.random.key(seed), (1000,))

    assert_array_equal(run_on(GPU, draw, 7), run_on(CPU, draw, 7))


def test_repeated_calls():
    reverse, values = jax.jit(jnp.flip), jax.device_put(np.arange(1000), GPU)
    for _ in range(5):
        values = reverse(values)
    assert_array_equal(values, np.arange(1000)[::-1])
