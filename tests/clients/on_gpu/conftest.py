"""The check_*.py files here are ordinary tests of other projects, which run under rocjitsu-run."""

import numpy as np
import pytest

# Functions of a module with NumPy's interface and two square matrices.
ARRAY_FUNCTIONS = {
    "arithmetic": lambda xp, a, b: (a + b) * a / (xp.abs(b) + 1),
    "transcendental": lambda xp, a, b: xp.tanh(a) + xp.exp(b) * xp.sin(a),
    "integer division": lambda xp, a, b: (a * 1024).astype("int32") // 7,
    "sum": lambda xp, a, b: a.sum(axis=0),
    "argmax": lambda xp, a, b: a.argmax(axis=1),
    "cumsum": lambda xp, a, b: xp.cumsum(a),
    "sort": lambda xp, a, b: xp.sort(a.ravel()),
    "gather": lambda xp, a, b: a[b.argmax(axis=1)],
    "matmul": lambda xp, a, b: a @ b,
    "fft": lambda xp, a, b: xp.fft.fft(a),
    "solve": lambda xp, a, b: xp.linalg.solve(a + 20 * xp.eye(len(a), dtype="float32"), b),
}


@pytest.fixture(params=ARRAY_FUNCTIONS)
def array_function(request):
    return ARRAY_FUNCTIONS[request.param]


@pytest.fixture
def matrices():
    return np.random.default_rng(0).standard_normal((2, 48, 48), dtype="float32")
