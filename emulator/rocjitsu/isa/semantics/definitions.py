"""The table from mnemonic to meaning."""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple, TypeVar

from rocjitsu.isa.semantics.wave import Wave
from rocjitsu.isa.traits import Trait, Traits

Body = TypeVar("Body", bound=Callable[..., Any])


class Continuation(Enum):
    """Where a wave goes after an instruction."""

    ONWARD = auto()
    NO_EFFECT = auto()  # onward, and there is nothing to run
    BRANCH = auto()  # onward, or as many dwords away as its immediate says
    ELSEWHERE = auto()  # its definition jumps, pauses or stops the wave


class Definition(NamedTuple):
    """The meaning of an instruction, and what can be known about it without running it."""

    name: str  # The mnemonic that it was defined under. Its aliases share the definition.
    emit: Callable[[Wave], None]
    body: Callable[..., Any]  # The function that gives the meaning, which `emit` wraps.
    traits: Traits
    flow: Continuation = Continuation.ONWARD
    numbers: tuple[str, ...] = ()  # Modifiers that it reads with `Wave.number`, so one handler serves all.
    fixed_immediate: bool = False  # Whether it needs its immediate while code is generated.
    follows_mode: bool = False  # Whether MODE matters to it even in a scalar encoding.
    is_plain_access: bool = False  # A plain load or store, which may be given up halfway and run again.


DEFINITIONS: dict[str, Definition] = {}


def define(name: str, definition: Definition) -> None:
    if name in DEFINITIONS:
        raise ValueError(f"{name} is defined twice")
    DEFINITIONS[name] = definition


def as_traits(traits: Trait | Traits) -> Traits:
    return Traits(traits) if isinstance(traits, Trait) else traits


def effect(
    *names: str,
    traits: Trait | Traits = Trait.NONE,
    flow: Continuation = Continuation.ONWARD,
    numbers: tuple[str, ...] = (),
    fixed_immediate: bool = False,
    follows_mode: bool = False,
    is_plain_access: bool = False,
    **arguments: Any,
) -> Callable[[Body], Body]:
    """Define instructions by a function that acts on the wave. The function is also given `arguments`."""

    def register(body: Body) -> Body:
        emit = partial(body, **arguments)
        declared = (as_traits(traits), flow, numbers, fixed_immediate, follows_mode, is_plain_access)
        for name in names:
            define(name, Definition(name, emit, emit, *declared))
        return body

    return register


def no_effect(*names: str, traits: Trait | Traits = Trait.NONE) -> Callable[[Body], Body]:
    """Define instructions that the emulator skips, by an empty function whose docstring says why."""
    return effect(*names, traits=traits, flow=Continuation.NO_EFFECT)
