"""What the rules need to know of each instruction, worked out once for each encoding that is met."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from rocjitsu.checks.hazards.counters import ARITHMETIC, Stream, Waits, waits_of
from rocjitsu.checks.hazards.streams import SOURCE_STREAMS, LdsUse, pipe_of, reads_late, traffic_of
from rocjitsu.isa.decode import decode
from rocjitsu.isa.effects import VECTOR_ALU, VECTORS, effects, named_by
from rocjitsu.isa.encode import layouts
from rocjitsu.isa.features import Target
from rocjitsu.isa.form import OP_SEL_BITS
from rocjitsu.isa.instruction import Instruction, Kind
from rocjitsu.isa.vgpr_msb import as_mode, msbs_in, with_msbs

_REMEMBERED = 200_000
_SETTERS = ("s_setreg_imm32_b32", "s_setreg_b32")
_MODE, _SCHEDULING_MODE = 1, 26
_EXPERT_BITS = 3
_SCALED_SOURCE = "src3"

_LOW_HALF = re.compile(r"\w+_(load_d16_(\w8|b16|format_x)|load_\w+_d16|store_(b8|b16|d16_format_x))")
_HIGH_HALF = re.compile(r"\w+_d16_hi(_\w+)?")


class Mode(NamedTuple):
    """The state of a wave that changes what its instructions mean to the rules."""

    expert: bool = False
    msbs: int = 0  # gfx1250: the high bits of vector registers' numbers


class Halves(NamedTuple):
    """The registers of which an instruction uses just one half."""

    low: int = 0
    high: int = 0

    def apart_from(self, other: "Halves") -> int:
        return self.low & other.high | self.high & other.low


@dataclass(frozen=True, slots=True, eq=False)
class Claim:
    """An instruction's hold on registers, until it has left a stream."""

    stream: Stream
    results: int  # which may be neither read nor written
    sources: int  # which may not be written
    halves: Halves
    code: bytes


@dataclass(frozen=True, slots=True, eq=False)
class Action:
    size: int
    reads: int
    writes: int
    touches: int  # both
    halves: Halves
    interlocked: frozenset[Stream]  # those that the hardware itself makes it wait for
    writes_after: Stream | None  # the stream whose results land before its own
    waits: Waits
    joins: tuple[Stream, ...]
    claims: tuple[Claim, ...]
    claim_if_lds: Claim | None  # of a flat access, should its address be in the LDS
    lds: LdsUse
    mode: Mode | None  # the one that it switches to
    eventful: bool  # whether any of the last six says something


class Actions(dict[bytes, Action]):
    """By the instruction's bytes. Raises DecodeError for those that are none."""

    def __init__(self, target: Target, lanes: int, mode: Mode) -> None:
        self._setting = (target, lanes, mode)

    def __missing__(self, code: bytes) -> Action:
        if len(self) >= _REMEMBERED:
            self.clear()
        action = self[code] = _action(*self._setting, code)
        return action


actions = lru_cache(64)(Actions)


def _action(target: Target, lanes: int, mode: Mode, code: bytes) -> Action:
    instruction = with_msbs(decode(target, code, lanes=lanes), mode.msbs)
    reads, writes, *_ = effects(target, instruction, lanes)
    halves = _halves(target, instruction)
    joins, lds = traffic_of(target, instruction)
    is_arithmetic = instruction.encoding in VECTOR_ALU

    # A memory instruction that has completed has read its sources, so even a store is worth following.
    source_stream = SOURCE_STREAMS.get(instruction.encoding) if mode.expert and joins else None
    is_followed = writes or source_stream or lds is LdsUse.LOAD
    claims = [Claim(stream, writes, 0, halves, code) for stream in joins if is_followed]
    claim_if_lds = claims.pop() if claims and instruction.encoding == "FLAT" and len(joins) > 1 else None
    writes_after = joins[0] if len(joins) == 1 and _writes_in_order(target, joins[0]) else None
    if source_stream:
        joins += (source_stream,)
        claims.append(Claim(source_stream, 0, reads & VECTORS, halves, code))
    if mode.expert and is_arithmetic:
        pipe = pipe_of(instruction.name)
        joins = (pipe, pipe) if _SCALED_SOURCE in instruction.operands else (pipe,)  # a prefix counts too
        sources = reads & VECTORS if reads_late(instruction.name) else 0
        claims = [Claim(pipe, writes & VECTORS, sources, halves, code)]

    waits, new_mode = waits_of(target, instruction), _mode_after(target, mode, instruction)
    return Action(
        len(code),
        reads,
        writes,
        reads | writes,
        halves,
        ARITHMETIC if is_arithmetic else frozenset(),
        writes_after,
        waits,
        joins,
        tuple(claims),
        claim_if_lds,
        lds,
        None if new_mode == mode else new_mode,
        eventful=bool(waits or joins or new_mode != mode or lds is not LdsUse.NONE),
    )


def _writes_in_order(target: Target, stream: Stream) -> bool:
    """GFX12's loads count down in order, but their data may land in any."""
    return stream is Stream.LDS or (stream is Stream.LOAD and target.has_vmem_write_vgpr_in_order)


def _mode_after(target: Target, mode: Mode, instruction: Instruction) -> Mode:
    if instruction.name == "s_set_vgpr_msb":
        return mode._replace(msbs=instruction.operands["imm"].value & 0xFF)
    if not target.has_expert_scheduling_mode or instruction.name not in _SETTERS:
        return mode
    field, source = instruction.operands["imm"].value, instruction.operands["src0"]
    register, lowest, width = field & 63, field >> 6 & 31, (field >> 11) + 1
    changed = (1 << width) - 1 << lowest
    # What a register holds is not known here, and is taken for zero.
    bits = source.value << lowest & changed if source.kind is Kind.LITERAL else 0
    if register == _SCHEDULING_MODE and changed & _EXPERT_BITS:
        return mode._replace(expert=bits & _EXPERT_BITS != 0)
    if register == _MODE and target.has_1024_addressable_vgprs:
        return mode._replace(msbs=msbs_in(as_mode(mode.msbs) & ~changed | bits))
    return mode


def _halves(target: Target, instruction: Instruction) -> Halves:
    """CDNA's loads of half a register clear the rest, so halves matter only after it."""
    if not target.has_true16 or instruction.paired:
        return Halves()
    roles = _half_roles(target, instruction.name, instruction.encoding, instruction.extension)
    if not roles:
        return Halves()
    low = high = 0
    for role, operand in instruction.operands.items():
        named = named_by(operand) & VECTORS
        half = roles.get(role, -1)
        if half is None:
            half = instruction.modifiers.get("op_sel", 0) >> OP_SEL_BITS[role] & 1
        low |= named * (half != 1)
        high |= named * (half != 0)
    return Halves(low & ~high, high & ~low)


@cache
def _half_roles(target: Target, name: str, encoding: str, extension: str) -> dict[str, int | None]:
    """The operands that are half a register: 0 for the low one, 1 for the high, None if `op_sel` says."""
    if encoding in VECTOR_ALU:
        rows = layouts(target, Instruction(name, encoding, 0, {}, {}, extension))
        return {
            slot.role: None for row, _ in rows for slot in row.operands if slot.traits & {"half", "narrow"}
        }
    half = 1 if _HIGH_HALF.fullmatch(name) else 0 if _LOW_HALF.fullmatch(name) else None
    return {} if half is None else {"dst": half, "data": half}
