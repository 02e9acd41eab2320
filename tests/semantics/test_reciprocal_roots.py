"""The fast path of v_rsq_f32 starts from the host's estimate, and must give the same bits on every host."""

import numpy as np
import pytest

from rocjitsu.engine.native.host import AVX2
from support.bench import Bench

SOURCE = """
    s_load_dwordx2 s[8:9], s[0:1], 0
    v_lshl_add_u32 v1, s2, 6, v0
    v_lshlrev_b32 v1, 2, v1
    global_load_dword v2, v1, s[8:9]
    v_rsq_f32 v2, v2
    global_store_dword v1, v2, s[8:9]
    s_endpgm
"""


@pytest.mark.parametrize("host", [None, AVX2], ids=["native", "avx2"])
def test_every_mantissa_and_every_exponent(host):
    """A root's mantissa repeats every two exponents."""
    every_mantissa = np.arange(127 << 23, 129 << 23, dtype=np.uint32)
    mantissas = np.random.default_rng(0).integers(0, 1 << 23, (254, 1024), np.uint32)
    mantissas[:, :2] = 0, (1 << 23) - 1
    every_exponent = (np.arange(1, 255, dtype=np.uint32)[:, None] << 23) | mantissas
    values = np.concatenate([every_mantissa, every_exponent.ravel()]).view(np.float32)
    expected = (1 / np.sqrt(values.astype(np.float64))).astype(np.float32)
    Bench(host=host).run(SOURCE, values, grid=(len(values), 1, 1))
    assert np.array_equal(values, expected)
