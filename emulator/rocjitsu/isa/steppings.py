"""The steppings of gfx1250. Compilers build for B0, and `rocjitsu hotswap` rewrites their code for A0."""

from itertools import product

# Each of these is two of the instruction beside it, one for each half of K.
HALF_OF_K = {
    f"v_wmma_{d}_16x16x128_{a}_{b}": f"v_wmma_{d}_16x16x64_{a}_{b}"
    for d, a, b in product(("f32", "f16"), ("fp8", "bf8"), ("fp8", "bf8"))
}
# Each of these is two of the instruction beside it, one for each half of M.
HALF_OF_M = {
    f"v_wmma{scale}_f32_32x16x128_f4": f"v_wmma{scale}_f32_16x16x128_f8f6f4"
    for scale in ("", "_scale", "_scale16")
}
# A0 cannot recover from a trap in this instruction unless the one that loads scales comes before it.
NEEDS_SCALE_PREFIX = "v_wmma_f32_16x16x128_f8f6f4"
HALT = "s_sethalt"

ONLY_ON_B0 = frozenset({*HALF_OF_K, *HALF_OF_M, NEEDS_SCALE_PREFIX, HALT})
