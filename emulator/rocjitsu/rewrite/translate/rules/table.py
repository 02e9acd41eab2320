"""The table from a source mnemonic to the function that translates it, where no one instruction does."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, TypeVar

from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Instruction
from rocjitsu.rewrite.translate.catalog import clears_high_half, equivalents
from rocjitsu.rewrite.translate.emitter import Emitter, Untranslatable

Rule = Callable[[Emitter, Instruction], None]
Body = TypeVar("Body", bound=Callable[..., None])

RULES: dict[str, Rule] = {}  # by mnemonic
FORMAT_RULES: dict[str, Rule] = {}  # by encoding, for the opcodes that have an equivalent and no rule
_REFUSED: dict[tuple[Target | None, str], str] = {}


def rule(*names: str, **arguments: Any) -> Callable[[Body], Body]:
    """Translate instructions by a function, which is also given `arguments`."""

    def register(body: Body) -> Body:
        for name in names:
            if name in RULES:
                raise ValueError(f"{name} has two rules")
            RULES[name] = partial(body, **arguments)
        return body

    return register


def refuse(reason: str, *names: str, source: Target | None = None) -> None:
    """Rule out instructions that seem to have an equivalent, on one source or on all."""
    _REFUSED.update({(source, name): reason for name in names})


def refusal(source: Target, name: str) -> str | None:
    return _REFUSED.get((source, name)) or _REFUSED.get((None, name))


def spelled(template: str, *choices: str) -> list[str]:
    """Every name that comes of filling each {} of a template with one of the words of its choice."""
    return [template.format(*words) for words in product(*map(str.split, choices))]


def equivalent(out: Emitter, name: str) -> str:
    source, target = out.setting[:2]
    if name not in equivalents(source, target):
        raise Untranslatable(f"has no equivalent on {target.name}")
    return equivalents(source, target)[name]


def as_it_is(out: Emitter, instruction: Instruction) -> None:
    """Encode an instruction again, under the target's name for it."""
    operands = instruction.operands
    out.put(equivalent(out, instruction.name), operands, instruction.modifiers, instruction.extension)
    if clears_high_half(out.setting.source, out.setting.target, instruction.name):
        out.emit("v_and_b32", operands["dst"], 0xFFFF, operands["dst"])


def apply_rule(out: Emitter, instruction: Instruction) -> None:
    """Translate a source instruction that has no SDWA, DPP or AGPRs."""
    if reason := refusal(out.setting.source, instruction.name):
        raise Untranslatable(reason)
    chosen = RULES.get(instruction.name) or FORMAT_RULES.get(instruction.encoding, as_it_is)
    with out.temporaries():
        chosen(out, instruction)
