"""Minima and maxima. In IEEE mode a signaling NaN wins, and GFX12 has no such mode."""

from functools import cache, reduce

from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.rewrite.translate.emitter import Emitter
from rocjitsu.rewrite.translate.operands import dwords_of, flag, plain, sources_of
from rocjitsu.rewrite.translate.rule_set import RuleSet
from rocjitsu.rewrite.translate.rules.fields import half_of, pack_halves, write_result_half

rules = RuleSet()

_SIGNALING_NAN = 1  # as a class


def _select(out: Emitter, result: Operand, other: Operand, mask: Operand) -> None:
    """Overwrite a result in the lanes of a mask."""
    for kept, replacement in zip(dwords_of(result), dwords_of(other), strict=True):
        out.emit("v_cndmask_b32", kept, kept, replacement, mask)


def extreme(out: Emitter, which: str, kind: str, a: Operand, b: Operand) -> Operand:
    """New VGPRs with the "min" or "max" of two floats, as GFX9 gives it in IEEE mode."""
    result = out.compute(f"v_{which}_num_{kind}", b, a)  # of two quiet NaNs, GFX9 gives the second
    if a != b:
        with out.temporaries():
            strict = out.compute(f"v_{which}imum_{kind}", a, b)
            for source in (a, b):
                if source.kind is not Kind.INLINE:
                    with out.temporaries():
                        is_signaling = out.compare(f"v_cmp_class_{kind}", plain(source), _SIGNALING_NAN)
                        _select(out, result, strict, is_signaling)
    return result


def _median(out: Emitter, kind: str, a: Operand, b: Operand, c: Operand) -> Operand:
    """The median of three floats, or their minimum if one is a NaN."""
    result = out.compute(f"v_med3_num_{kind}", a, b, c)
    least = extreme(out, "min", kind, extreme(out, "min", kind, a, b), c)
    for pair in ((a, b), (c, c)):
        with out.temporaries():
            _select(out, result, least, out.compare(f"v_cmp_u_{kind}", *pair))
    return result


def _clamped(out: Emitter, instruction: Instruction, kind: str, value: Operand) -> Operand:
    if instruction.modifiers.get("clamp"):
        out.emit(f"v_max_num_{kind}", value, value, value, clamp=1)
    return value


def choose(out: Emitter, instruction: Instruction, which: str, kind: str) -> None:
    """The "min", "max" or "med" of two or three floats."""
    destination, sources = instruction.operands["dst"], sources_of(instruction)
    if not out.setting.ieee_mode or (len(sources) == 2 and sources[0] == sources[1]):
        out.reencode(instruction)
        return
    sources = [half_of(out, each, flag(instruction, "op_sel", n), kind) for n, each in enumerate(sources)]
    if which == "med":
        result = _median(out, kind, *sources)
    else:
        result = reduce(lambda a, b: extreme(out, which, kind, a, b), sources)
    _clamped(out, instruction, kind, result)
    if kind == "f16":
        write_result_half(out, instruction, result, keep=len(sources) == 3)
    else:
        out.move(destination, result)


for _kind in ("f16", "f32", "f64"):
    for _which in ("min", "max"):
        rules.add(f"v_{_which}_{_kind}", which=_which, kind=_kind)(choose)
for _kind in ("f16", "f32"):
    for _which in ("min", "max", "med"):
        rules.add(f"v_{_which}3_{_kind}", which=_which, kind=_kind)(choose)


@rules.add("v_pk_min_f16", which="min")
@rules.add("v_pk_max_f16", which="max")
def choose_in_both_halves(out: Emitter, instruction: Instruction, which: str) -> None:
    """A packed minimum or maximum. In IEEE mode each half is computed by itself."""
    if not out.setting.ieee_mode:
        out.reencode(instruction)
        return
    half = cache(lambda source, high: half_of(out, source, high, "f16"))
    results = []
    for select, negate in (("op_sel", "neg_lo"), ("op_sel_hi", "neg_hi")):
        a, b = (
            half(source, flag(instruction, select, n))._replace(neg=flag(instruction, negate, n))
            for n, source in enumerate(sources_of(instruction))
        )
        results.append(_clamped(out, instruction, "f16", extreme(out, which, "f16", a, b)))
    pack_halves(out, instruction.operands["dst"], *results)
