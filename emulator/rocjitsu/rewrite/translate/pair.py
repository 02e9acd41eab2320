"""A translation pair: all that the translator must be told about one source and one target."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

from rocjitsu.code.descriptor import KernelDescriptor
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Instruction, Operand
from rocjitsu.rewrite.translate.emitted import EmittedOp
from rocjitsu.rewrite.translate.rule_set import RuleSet

Operands = Mapping[str, Operand]  # by role
CopyToVgprs = Callable[[Operand], Operand]


class KernelSetting(NamedTuple):
    """What the translation of an instruction depends on in the kernel around it."""

    first_agpr: int | None  # the VGPR that stands for a0, if the AGPRs move
    ieee_mode: bool = True
    dx10_clamp: bool = True
    wgp_mode: bool = False  # whether a workgroup may span two compute units, each with its own cache


class Scoreboard(Protocol):
    """The operations that may be outstanding at some point of translated code. It is immutable."""

    def insert_waits(self, expansions: Iterable[Sequence[EmittedOp]]) -> tuple[list[bytes], Self]:
        """The code of each of some expansions that run in turn, with its waits, and the state after them."""

    def joined(self, other: Self) -> Self:
        """The state where two paths meet."""


class KernelStartup(Protocol):
    """How the target starts a kernel that was compiled for the source."""

    def obstacle(self, descriptor: KernelDescriptor) -> str | None:
        """Why the target cannot start a kernel, if it cannot."""

    def needs_wgp_mode(self, workgroup_size: int, vgprs: int) -> bool:
        """Whether a workgroup may have too many registers, with temporaries, for one compute unit."""

    def prologue(self, descriptor: KernelDescriptor) -> list[EmittedOp]:
        """The code that sets the registers which the source's hardware would have set."""

    def describe(
        self, descriptor: KernelDescriptor, metadata: dict[str, Any], used: int, wgp_mode: bool
    ) -> KernelDescriptor:
        """Update the metadata of a translation that uses some registers, and give its descriptor."""


@dataclass(frozen=True, eq=False)
class TranslationPair:
    """The parts that translate one target to another. Pairs may share any of them."""

    source: Target
    target: Target
    # Applied to each source instruction first: it settles the operands and modifiers that the target lacks.
    adapt: Callable[[Target, KernelSetting, Instruction], Instruction]
    rules: RuleSet
    # Applied to each vector instruction that a rule emits: it copies the sources that it could not read.
    legalize: Callable[[str, Operands, CopyToVgprs], Operands]
    # Gives the scoreboard on which nothing is outstanding, for code that is made of some ops.
    waits: Callable[[Target, Iterable[EmittedOp]], Scoreboard]
    startup: KernelStartup
