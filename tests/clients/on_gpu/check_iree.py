import iree.compiler
import iree.runtime
import numpy as np
import pytest
from numpy.testing import assert_allclose

PROGRAM = """
func.func @product(%a: tensor<48x48xf16>, %b: tensor<48x48xf16>) -> tensor<48x48xf32> {
  %zeros = arith.constant dense<0.0> : tensor<48x48xf32>
  %c = linalg.matmul ins(%a, %b : tensor<48x48xf16>, tensor<48x48xf16>)
                     outs(%zeros : tensor<48x48xf32>) -> tensor<48x48xf32>
  return %c : tensor<48x48xf32>
}

func.func @softmax(%a: tensor<48x48xf32>) -> tensor<48x48xf32> {
  %empty = tensor.empty() : tensor<48x48xf32>
  %b = linalg.softmax dimension(1) ins(%a : tensor<48x48xf32>)
                                   outs(%empty : tensor<48x48xf32>) -> tensor<48x48xf32>
  return %b : tensor<48x48xf32>
}

func.func @square(%a: tensor<?xf32>) -> tensor<?xf32> {
  %b = arith.mulf %a, %a : tensor<?xf32>
  return %b : tensor<?xf32>
}
"""


@pytest.fixture(scope="module")
def module():
    options = ["--iree-hal-target-device=hip", "--iree-rocm-target=gfx942"]
    return iree.runtime.load_vm_flatbuffer(
        iree.compiler.compile_str(PROGRAM, extra_args=options), driver="hip"
    )


def test_matrix_product(module, matrices):
    a, b = matrices.astype("float16")
    assert_allclose(module.product(a, b).to_host(), a.astype(float) @ b.astype(float), atol=1e-4)


def test_softmax(module, matrices):
    powers = np.exp(matrices[0])
    assert_allclose(module.softmax(matrices[0]).to_host(), powers / powers.sum(1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("length", [1, 63, 64, 1000, 100_003])
def test_dynamic_shape(module, length):
    values = np.linspace(2, 3, length, dtype="float32")
    assert_allclose(module.square(values).to_host(), values * values, rtol=0)
