"""Conversions to and from the microscaling formats, with a power of two as their scale."""

from itertools import product

from rocjitsu.ir.arrays import Bitstream
from rocjitsu.ir.control import count
from rocjitsu.ir.memory import Variable
from rocjitsu.ir.values import F16, F32, U32, UNSIGNED, Value, where
from rocjitsu.isa.matrix.catalog import ELEMENT_BITS
from rocjitsu.isa.semantics import modifiers
from rocjitsu.isa.semantics.alu import vector
from rocjitsu.isa.semantics.definitions import effect
from rocjitsu.isa.semantics.mode import FP16_OVERFLOW
from rocjitsu.isa.semantics.small_floats import BF16, decode, encode, scale_factor
from rocjitsu.isa.semantics.wave import Wave

_WIDE: dict[str, type[Value]] = {"f32": F32, "f16": F16, "bf16": BF16}


@vector("v_prng_b32")
def next_noise(noise: U32) -> U32:
    return noise << 1 ^ where(noise.bit(31), U32(197), 0)


def _source_dwords(wave: Wave, roles: list[str], source: str, bits: int) -> list[U32]:
    """The elements to convert, from the lowest bit. Those of two sources alternate."""

    def read(role: str, dword: int) -> U32:
        operand, kind = wave.operands[role], _WIDE.get(source, U32)
        value = wave.read(role, U32, dword, constant=kind).view(modifiers.Halves if kind.bits == 16 else U32)
        return modifiers.with_sign(value, absolute=operand.abs, negate=operand.neg)

    dwords = [read(role, dword) for dword in range(wave.operands["src0"].dwords) for role in roles]
    return dwords if bits >= 32 else [dwords[0] >> wave.modifier("op_sel") % (32 // bits) * bits]


def convert(wave: Wave, source: str, result: str, elements: int, stochastic: bool) -> None:
    """The sources are the elements, then the noise if there is any, and last the scale."""
    modifiers.apply_register_indexing(wave)
    *roles, scale_role = [role for role in wave.operands if role != "dst"]
    noise = Variable(wave.read(roles.pop(), U32).spread(wave.lanes)) if stochastic else None
    scale = scale_factor(wave.read(scale_role, F32).exponent.view(U32))
    factor = scale if result in _WIDE else 1 / scale
    source_bits, result_bits = ELEMENT_BITS[source], ELEMENT_BITS[result]
    codes = Bitstream(_source_dwords(wave, roles, source, elements * source_bits), wave.lanes)
    results = Bitstream.zeros(wave.operands["dst"].dwords, wave.lanes)
    saturate = bool(wave.mode & FP16_OVERFLOW)
    for index in count(elements):
        value = decode(source, wave.target, codes.from_bit(index * source_bits)) * factor
        code = encode(result, wave.target, value, saturate=saturate, noise=noise.value if noise else None)
        results.include(index * result_bits, code)
        if noise:
            noise.value = next_noise(noise.value)
    dwords = results.dwords()
    if (bits := elements * result_bits) < 32:
        lowest = (wave.modifier("op_sel") >> 2) * 8 // bits * bits
        dwords = [modifiers.insert(wave.read("dst", U32), dwords[0].to(UNSIGNED[bits]), lowest)]
    wave.write_dwords("dst", dwords)


def _define(form: str, result: str, source: str, elements: int) -> None:
    name = f"v_cvt_scalef32_{form}{result}_{source}"
    effect(name, source=source, result=result, elements=elements, stochastic=form.startswith("sr_"))(convert)


for _small, _wide in product(("fp8", "bf8", "fp6", "bf6", "fp4"), _WIDE):
    _form, _elements = ("pk32_", 32) if ELEMENT_BITS[_small] == 6 else ("pk_", 2)
    _define(_form, _wide, _small, _elements)
    _define("2xpk16_" if (_elements, _wide) == (32, "f32") else _form, _small, _wide, _elements)
    if ELEMENT_BITS[_small] == 8:
        _define("", _wide, _small, 1)
        _define("sr_", _small, _wide, 1)
    else:
        _define(f"sr_{_form}", _small, _wide, _elements)
