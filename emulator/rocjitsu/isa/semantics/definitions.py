"""The table from mnemonic to meaning."""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple, TypeVar

from rocjitsu.isa.semantics.wave import Wave

Body = TypeVar("Body", bound=Callable[..., Any])


class Flow(Enum):
    """Where a wave goes after an instruction."""

    ONWARD = auto()
    NO_EFFECT = auto()  # onward, and there is nothing to run
    BRANCH = auto()  # onward, or as many dwords away as its immediate says
    ELSEWHERE = auto()  # its definition jumps, pauses or stops the wave


class Definition(NamedTuple):
    emit: Callable[[Wave], None]
    flow: Flow = Flow.ONWARD
    numbers: tuple[str, ...] = ()  # modifiers that it reads with `Wave.number`, so one handler serves all
    fixed_immediate: bool = False  # whether it needs its immediate while code is generated
    follows_mode: bool = False  # whether MODE matters to it even in a scalar encoding
    only_transfers: bool = False  # a plain load or store, which may be given up halfway and run again


DEFINITIONS: dict[str, Definition] = {}


def define(name: str, definition: Definition) -> None:
    if name in DEFINITIONS:
        raise ValueError(f"{name} is defined twice")
    DEFINITIONS[name] = definition


def effect(
    *names: str,
    flow: Flow = Flow.ONWARD,
    numbers: tuple[str, ...] = (),
    fixed_immediate: bool = False,
    follows_mode: bool = False,
    only_transfers: bool = False,
    **arguments: Any,
) -> Callable[[Body], Body]:
    """Define instructions by a function that acts on the wave. It is also given `arguments`."""

    def register(body: Body) -> Body:
        emit = partial(body, **arguments)
        for name in names:
            define(name, Definition(emit, flow, numbers, fixed_immediate, follows_mode, only_transfers))
        return body

    return register


def no_effect(*names: str) -> None:
    effect(*names, flow=Flow.NO_EFFECT)(lambda wave: None)
