"""Division's steps one by one, and the 16-bit transcendentals, against exact arithmetic."""

import math
from fractions import Fraction
from random import Random

import numpy as np
import pytest

from semantics import formats
from semantics.machines import CDNA, CDNA5, RDNA, USUAL, instruction, named, on, on_each, s, v
from semantics.numbers import DOWN, NEAREST_EVEN, TOWARD_ZERO, UP, parse
from support.bench import Registers

SCALES = {"f32": 64, "f64": 128}  # as powers of two
EXTREME_QUOTIENTS = {"f32": 96, "f64": 768}


def run_step(bench, name, triples, **modes):
    """The result's code and VCC for each three sources. VCC is set beforehand."""
    kind = parse(name[-3:]).element
    before = Registers.zeros(-(-len(triples) // bench.lanes), bench.lanes)
    codes = np.array([list(map(kind.encode, triple)) for triple in triples], np.uint64)
    before.v[:, :6] = np.resize(codes, (len(before.v), bench.lanes, 3)).view(np.uint32).swapaxes(1, 2)
    before.vcc[:] = before.exec
    operands = {role: v(2 * n, -(-kind.bits // 32)) for n, role in enumerate(("src0", "src1", "src2", "dst"))}
    operands |= {"sdst": s(106, bench.lanes // 32)} if "scale" in name else {}
    after = bench.run_waves(instruction(bench, name, {}, **operands), before, **modes)
    results = after.v[:, 6:8].swapaxes(1, 2).copy().view(np.uint64).ravel()
    flags = [(int(mask) >> lane) & 1 for mask in after.vcc for lane in range(bench.lanes)]
    return results[: len(triples)].tolist(), flags[: len(triples)]


@pytest.mark.parametrize("name", SCALES)
@on(*USUAL)
def test_scaling_before_a_division(bench, name):
    kind, scale, gap = parse(name).element, SCALES[name], EXTREME_QUOTIENTS[name]
    # The exponents of the numerator and the denominator, what is added to each, and the flag.
    cases = [
        (3, 5, 0, 0, 0),
        (-30, gap - 26, scale, 0, 1),  # published from gfx1100 and gfx1201 for f32
        (-30, gap - 34, 0, 0, 0),
        (gap, -1, 0, scale, 1),
        (0, kind.bias - 1, 0, -scale, 1),  # its flag is published too
        (kind.bias, kind.bias, -scale, -scale, 0),
        (5 - kind.bias, 40 - kind.bias, scale, scale, 0),
    ]
    triples = [(2.0**each, 2.0**bottom, 2.0**top) for top, bottom, *_ in cases for each in (top, bottom)]
    expected = [kind.encode(2.0 ** (case[n] + case[n + 2])) for case in cases for n in range(2)]
    flags = [case[-1] for case in cases for _ in range(2)]
    assert run_step(bench, f"v_div_scale_{name}", triples) == (expected, flags)


def hard_triples(kind, scale):
    """Products of any size beside addends that scale to ties between denormals, or that cancel them."""
    random, lowest = Random(0), 1 - kind.bias - kind.mantissa_bits

    def number(low, high):
        bits = random.choice([1, 3, kind.mantissa_bits])
        mantissa = (1 + random.getrandbits(bits) / 2**bits) * random.choice([-1, 1])
        return kind.round(math.ldexp(mantissa, random.randint(low, high)))

    for _ in range(600):
        tie = math.ldexp(
            2 * random.getrandbits(random.randint(1, kind.mantissa_bits)) + 1, lowest + scale - 1
        )
        tiny = (number(lowest, (lowest + scale) // 2), number(lowest // 2 - 40, (lowest + scale) // 2))
        near = (number(-3, 3), number(lowest + scale - 4, lowest + scale + kind.mantissa_bits))
        yield *tiny, kind.round(tie)
        yield *near, kind.round(Fraction(tie) - Fraction(near[0]) * Fraction(near[1]))
        yield *near, number(lowest, lowest + scale)
        yield number(lowest, kind.bias), number(lowest, kind.bias), number(lowest, kind.bias)
        yield (
            number(kind.bias // 2, kind.bias),
            number(kind.bias // 2, kind.bias // 2 + scale // 2),
            number(-3, 1),
        )


@pytest.mark.parametrize("rounding", [NEAREST_EVEN, UP, DOWN, TOWARD_ZERO])
@pytest.mark.parametrize("name", SCALES)
@on(CDNA[1], RDNA[1])
def test_scaling_after_a_division_rounds_once(bench, name, rounding):
    kind, scale = parse(name).element, SCALES[name]
    triples = list(hard_triples(kind, scale))
    found, _ = run_step(bench, f"v_div_fmas_{name}", triples, float_mode=0xF0 | (0b0101 * rounding))
    for (a, b, c), code in zip(triples, found, strict=True):
        exact = (Fraction(a) * Fraction(b) + Fraction(c)) * Fraction(2) ** (scale if abs(c) >= 2 else -scale)
        assert not exact or code == kind.encode(exact, rounding), (a.hex(), b.hex(), c.hex())


@pytest.mark.parametrize("name", ["f16", *SCALES])
@on(CDNA[1], CDNA5)
def test_fixing_up_an_invalid_division(bench, name):
    kind = parse(name).element
    triples = [(1, 0.0, 0.0), (1, math.inf, -math.inf), (1, -math.nan, math.nan), (1, math.nan, -1)]
    found, _ = run_step(bench, f"v_div_fixup_{name}", triples)
    assert found == [kind.sign | kind.nan] * 2 + [kind.nan] * 2


def sine(turns):
    """The sine, by way of an angle within a quarter turn, so that its zeros are exact."""
    rest = turns - np.rint(turns)
    return np.sin(2 * np.pi * np.where(abs(rest) > 0.25, np.copysign(0.5, rest) - rest, rest))


FUNCTIONS = {"rcp": np.reciprocal, "sqrt": np.sqrt, "rsq": lambda x: 1 / np.sqrt(x), "exp": np.exp2}
FUNCTIONS |= {"log": np.log2, "sin": sine, "cos": lambda x: sine(x % 1 + 0.25), "tanh": np.tanh}


def nearest(values, kind):
    """Rounded in one step, which ml_dtypes would take by way of f32."""
    unit = np.maximum(np.frexp(values)[1] - 1, 1 - kind.bias) - kind.mantissa_bits
    rounded = np.ldexp(np.rint(np.ldexp(values, -unit)), unit)
    return np.where(abs(rounded) > kind.decode(kind.infinity - 1), rounded * np.inf, rounded)


@on_each(named(rf"v_({'|'.join(FUNCTIONS)})_(b?f16)"), CDNA5)
@np.errstate(all="ignore")
def test_every_short_argument_of_a_transcendental(bench, case):
    codes, dtype, registers = np.arange(1 << 16), formats.dtype(case[2], bench.target), 64
    before = Registers.zeros(len(codes) // registers // bench.lanes, bench.lanes)
    before.v[:, :registers] = codes.reshape(-1, registers, bench.lanes)
    code = b"".join(instruction(bench, case[0], {}, dst=v(n), src0=v(n)) for n in range(registers))
    found = formats.values(bench.run_waves(code, before).v[:, :registers].ravel(), dtype)
    expected = nearest(FUNCTIONS[case[1]](formats.values(codes, dtype)), parse(case[2]).element)
    np.testing.assert_array_equal(found, expected)
