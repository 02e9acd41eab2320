"""Comparisons, into SCC or into a mask of lanes.

See the pseudocode in chapter 12 of the CDNA4 manual and chapter 15 of the CDNA5 manual.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from rocjitsu.ir import pairs
from rocjitsu.ir.values import F16, F32, I16, I32, I64, U16, U32, U64, Float, FloatT, IntT, Mask, NumberT
from rocjitsu.isa.semantics.alu import scalar, vector
from rocjitsu.isa.semantics.definitions import effect
from rocjitsu.isa.semantics.floating import FLOATS
from rocjitsu.isa.semantics.modifiers import Denormals, flush_input, read_source
from rocjitsu.isa.semantics.nans import is_signaling
from rocjitsu.isa.semantics.wave import Wave
from rocjitsu.isa.traits import Trait

Relation = Callable[[Any, Any], Mask]

ORDERINGS: dict[str, Relation] = {
    "lt": operator.lt,
    "eq": operator.eq,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
INTEGER_RELATIONS = ORDERINGS | {
    "ne": operator.ne,
    "f": lambda a, b: Mask(False),
    "t": lambda a, b: Mask(True),
}
SCALAR_RELATIONS = ORDERINGS | {"lg": operator.ne}
FLOAT_RELATIONS = ORDERINGS | {
    "lg": lambda a, b: (a < b) | (a > b),
    "o": lambda a, b: ~a.unordered(b),
    "f": lambda a, b: Mask(False),
}
# The float relations that hold wherever another does not, so also for a NaN.
OPPOSITES = {
    "nlt": "lt",
    "neq": "eq",
    "nle": "le",
    "ngt": "gt",
    "nge": "ge",
    "nlg": "lg",
    "u": "o",
    "tru": "f",
}


def compare(a: NumberT, b: NumberT, *, relation: Relation, opposite: bool = False) -> Mask:
    return ~relation(a, b) if opposite else relation(a, b)


def compare_wide(a: IntT, b: IntT, *, relation: Relation) -> Mask:
    return relation(*pairs.deciding_halves(a, b))


def compare_scalar_floats(wave: Wave, kind: type[Float], relation: Callable[..., Mask]) -> None:
    wave.set_scc(relation(*(flush_input(wave, read_source(wave, index, kind)) for index in range(2))))


def is_in_classes(a: FloatT, classes: U16) -> Mask:
    magnitude, normal = abs(a), a.smallest_normal()
    by_size = [
        a.is_infinite(),
        a.is_finite() & (magnitude >= normal),
        (magnitude < normal) & ~a.is_zero(),
        a.is_zero(),
    ]
    negative = [size & a.is_negative() for size in by_size]
    positive = [size & ~a.is_negative() for size in reversed(by_size)]
    tests = [is_signaling(a), a.is_nan() & ~is_signaling(a), *negative, *positive]
    return reduce(operator.or_, (test & classes.bit(position) for position, test in enumerate(tests)))


for _prefix, _to_exec in (("v_cmp", False), ("v_cmpx", True)):
    for _name, _relation in INTEGER_RELATIONS.items():
        _pattern = f"{_prefix}_{_name}_{{t}}"
        vector(_pattern, over=(I16, U16, I32, U32), to_exec=_to_exec)(partial(compare, relation=_relation))
        vector(_pattern, over=(I64, U64), to_exec=_to_exec)(partial(compare_wide, relation=_relation))
    vector(f"{_prefix}_class_{{t}}", over=FLOATS, to_exec=_to_exec, denormals=Denormals.KEPT)(is_in_classes)

for _name in FLOAT_RELATIONS | OPPOSITES:
    _body = partial(
        compare, relation=FLOAT_RELATIONS[OPPOSITES.get(_name, _name)], opposite=_name in OPPOSITES
    )
    vector(f"v_cmp_{_name}_{{t}}", over=FLOATS)(_body)
    vector(f"v_cmpx_{_name}_{{t}}", over=FLOATS, to_exec=True)(_body)
    for _kind in (F16, F32):
        _define = effect(
            f"s_cmp_{_name}_f{_kind.bits}",
            traits=Trait.WRITES_SCC,
            follows_mode=True,
            kind=_kind,
            relation=_body,
        )
        _define(compare_scalar_floats)

for _name, _relation in SCALAR_RELATIONS.items():
    _define = scalar(f"s_cmp_{_name}_{{t}}", f"s_cmpk_{_name}_{{t}}", over=(I32, U32, U64))
    _define(partial(compare, relation=_relation))


@scalar("s_bitcmp1_b{n}", over=(U32, U64))
def is_bit_set(a: IntT, position: U32) -> Mask:
    return a.bit(position)


@scalar("s_bitcmp0_b{n}", over=(U32, U64))
def is_bit_clear(a: IntT, position: U32) -> Mask:
    return ~a.bit(position)
