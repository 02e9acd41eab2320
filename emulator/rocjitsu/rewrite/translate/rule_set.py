"""Rule sets: how to translate the instructions that no single instruction of the target stands for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any, TypeVar

Rule = Callable[..., None]  # It is called with an `Emitter` and a source `Instruction`.
_Body = TypeVar("_Body", bound=Rule)
_Entry = TypeVar("_Entry")

INDEXED = "indexed"  # the form of a vector instruction in VGPR index mode; its rule also gets the mode


@dataclass(eq=False)
class RuleSet:
    """Some rules and refusals. `|` joins two sets, and raises ValueError if both decide the same thing."""

    by_mnemonic: dict[str, partial[None]] = field(default_factory=dict)
    by_encoding: dict[str, Rule] = field(default_factory=dict)  # for mnemonics that have no rule of their own
    by_form: dict[str, Rule] = field(default_factory=dict)  # these reduce an instruction to its plain form
    refusals: dict[str, str] = field(default_factory=dict)  # reasons by mnemonic; they outrank the rules

    def add(self, *mnemonics: str, **arguments: Any) -> Callable[[_Body], _Body]:
        """A decorator that makes a function the rule for some mnemonics. It is also given `arguments`."""

        def register(body: _Body) -> _Body:
            self.by_mnemonic = _union(self.by_mnemonic, dict.fromkeys(mnemonics, partial(body, **arguments)))
            return body

        return register

    def add_for_encodings(self, *encodings: str) -> Callable[[_Body], _Body]:
        """A decorator that makes a function the default rule for some encodings."""

        def register(body: _Body) -> _Body:
            self.by_encoding = _union(self.by_encoding, dict.fromkeys(encodings, body))
            return body

        return register

    def add_for_form(self, form: str) -> Callable[[_Body], _Body]:
        """A decorator that makes a function the rule for an extension, such as "sdwa", or for INDEXED."""

        def register(body: _Body) -> _Body:
            self.by_form = _union(self.by_form, {form: body})
            return body

        return register

    def refuse(self, reason: str, *mnemonics: str) -> None:
        """Rule out instructions that seem to have an equivalent. The reason follows their mnemonic."""
        self.refusals = _union(self.refusals, dict.fromkeys(mnemonics, reason))

    def __or__(self, other: "RuleSet") -> "RuleSet":
        return RuleSet(
            _union(self.by_mnemonic, other.by_mnemonic),
            _union(self.by_encoding, other.by_encoding),
            _union(self.by_form, other.by_form),
            _union(self.refusals, other.refusals),
        )


def _union(first: dict[str, _Entry], second: dict[str, _Entry]) -> dict[str, _Entry]:
    if shared := first.keys() & second.keys():
        raise ValueError(f"{min(shared)} has two rules")
    return first | second


def spelled(template: str, *choices: str) -> list[str]:
    """Every name that comes of filling each {} of a template with one of the words of its choice."""
    return [template.format(*words) for words in product(*map(str.split, choices))]
