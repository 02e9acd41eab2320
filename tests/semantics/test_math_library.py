"""ROCm's math library, which builds on the approximate instructions, against the host's."""

from pathlib import Path

import numpy as np
import pytest

from rocjitsu.direct.program import load
from support.hipcc import compile_hip

FUNCTIONS = {name: getattr(np, name) for name in ("sin", "cos", "tan", "atan", "tanh", "exp", "log", "cbrt")}
ALLOWED_ULPS = 3


@pytest.mark.parametrize("arch", ["gfx942", "gfx1201"])
@np.errstate(all="ignore")
def test_functions_over_their_whole_range(arch):
    program = load(compile_hip(Path(__file__).with_name("math_library.hip"), "--genco", arch=arch), threads=1)
    random = np.random.default_rng(0)
    for c_type, dtype in (("float", np.float32), ("double", np.float64)):
        any_bits = np.frombuffer(random.bytes(2048 * dtype().itemsize), dtype)
        special = [
            0,
            -0.0,
            1,
            np.inf,
            -np.inf,
            np.nan,
            np.finfo(dtype).smallest_subnormal,
            np.finfo(dtype).max,
        ]
        inputs = np.concatenate([any_bits, special, random.normal(0, 30, 2040)]).astype(dtype)
        for name, function in FUNCTIONS.items():
            found, expected = inputs.copy(), function(inputs.astype(np.longdouble)).astype(dtype)
            program.launch(f"{name}_{c_type}", found, grid=len(found) // 256, block=256)
            same = (found == expected) | (np.isnan(found) & np.isnan(expected))
            close = abs(found - expected) <= ALLOWED_ULPS * np.spacing(abs(expected))
            assert (same | close).all(), f"{name} of the {c_type}s {inputs[~(same | close)]}"
