"""Number types as the manuals spell them, over Python's integers, floats and fractions."""

import functools
import math
import re
from fractions import Fraction
from random import Random
from typing import NamedTuple

NEAREST_EVEN, UP, DOWN, TOWARD_ZERO = range(4)
_ROUNDERS = {NEAREST_EVEN: round, UP: math.ceil, DOWN: math.floor, TOWARD_ZERO: math.trunc}
_MANTISSA_BITS = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}


class Integer(NamedTuple):
    """An integer type. A code is the unsigned number that its bits make."""

    bits: int
    signed: bool

    @property
    def lowest(self):
        return -(1 << (self.bits - 1)) if self.signed else 0

    def decode(self, code):
        return (code - self.lowest) % (1 << self.bits) + self.lowest

    def encode(self, value):
        return int(value) % (1 << self.bits)

    def saturate(self, value):
        return min(max(value, self.lowest), self.lowest + (1 << self.bits) - 1)

    def sample(self, random):
        edge = (1 << random.choice([0, 4, 5, 6, self.bits // 2, self.bits - 1])) + random.randint(-2, 1)
        short = random.getrandbits(random.randint(1, self.bits))
        return self.encode(random.choice([edge, short, -short, random.getrandbits(self.bits)]))


class Float(NamedTuple):
    """An IEEE floating-point type. A code is the unsigned number that its bits make."""

    bits: int
    mantissa_bits: int

    @property
    def bias(self):
        return (1 << (self.bits - self.mantissa_bits - 2)) - 1

    @property
    def infinity(self):
        return (2 * self.bias + 1) << self.mantissa_bits

    @property
    def sign(self):
        return 1 << (self.bits - 1)

    @property
    def nan(self):
        return self.infinity | (1 << (self.mantissa_bits - 1))

    def decode(self, code):
        exponent, mantissa = divmod(code % self.sign, 1 << self.mantissa_bits)
        if exponent > 2 * self.bias:
            magnitude = math.nan if mantissa else math.inf
        else:
            significand = mantissa + (1 << self.mantissa_bits) if exponent else mantissa
            magnitude = math.ldexp(significand, max(exponent, 1) - self.bias - self.mantissa_bits)
        return -magnitude if code & self.sign else magnitude

    def encode(self, value, rounding=NEAREST_EVEN):
        if isinstance(value, float) and not (math.isfinite(value) and value):
            magnitude = self.nan if math.isnan(value) else self.infinity if value else 0
            return magnitude | (self.sign if math.copysign(1, value) < 0 else 0)
        numerator, denominator = value.as_integer_ratio()
        exponent = numerator.bit_length() - denominator.bit_length()
        if (abs(numerator) << max(-exponent, 0)) < (denominator << max(exponent, 0)):
            exponent -= 1
        exponent = max(exponent, 1 - self.bias) if value else 1 - self.bias
        shift = exponent - self.mantissa_bits
        steps = abs(_ROUNDERS[rounding](Fraction(numerator << max(-shift, 0), denominator << max(shift, 0))))
        overflows = rounding in (NEAREST_EVEN, DOWN if value < 0 else UP)
        largest = self.infinity if overflows else self.infinity - 1
        magnitude = min(((exponent + self.bias - 1) << self.mantissa_bits) + steps, largest)
        return magnitude | (self.sign if value < 0 else 0)

    def round(self, value, rounding=NEAREST_EVEN):
        return self.decode(self.encode(value, rounding))

    def flush(self, value):
        return math.copysign(0, value) if abs(value) < math.ldexp(1, 1 - self.bias) else value

    def sample(self, random):
        """Any kind of value but a signaling NaN."""
        one, normal = self.bias << self.mantissa_bits, 1 << self.mantissa_bits
        edges = [0, 1, normal - 1, normal, one - 1, one, self.infinity - 1, self.infinity, self.nan]
        ordinary = one + random.randint(-6 * normal, 12 * normal)
        candidates = [random.choice(edges), self.encode(random.randint(0, 12) / 2), ordinary, ordinary]
        magnitude = random.choice([*candidates, random.randrange(self.infinity)])
        return magnitude | (self.sign if random.getrandbits(1) else 0)


class Type(NamedTuple):
    """Some elements side by side, the first in the lowest bits."""

    element: Integer | Float
    count: int

    @property
    def bits(self):
        return self.element.bits * self.count

    def codes(self, bits):
        width = self.element.bits
        return [(bits >> (n * width)) & ((1 << width) - 1) for n in range(self.count)]

    def join(self, codes):
        return sum(code << (n * self.element.bits) for n, code in enumerate(codes))


@functools.cache
def samples(element, exact=False):
    """Sums of a few products of `exact` samples need no rounding in any type."""
    if exact:
        return [element.encode(halves / 2) for halves in range(-7, 8)]
    random = Random(0)
    return [element.sample(random) for _ in range(4096)]


@functools.cache
def parse(name):
    """A type such as u32, bf16 or 4i8."""
    count, letters, bits = re.fullmatch(r"(\d*)([a-z]+)(\d+)", name).groups()
    mantissa_bits = _MANTISSA_BITS.get(letters + bits)
    element = Float(int(bits), mantissa_bits) if mantissa_bits else Integer(int(bits), letters == "i")
    return Type(element, int(count or 1))


F16, BF16, F32, F64 = (parse(name).element for name in _MANTISSA_BITS)


def exactly(function):
    """A sum of products, computed without rounding."""

    def exact(*operands):
        if all(map(math.isfinite, operands)):
            return function(*map(Fraction, operands)) or function(*operands)  # floats know a zero's sign
        return function(*(math.copysign(1, x) if x and math.isfinite(x) else x for x in operands))

    return exact
