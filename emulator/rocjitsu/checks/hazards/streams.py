"""Which streams each instruction joins, and what it does to the LDS."""

import re
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from rocjitsu.checks.hazards.counters import Stream
from rocjitsu.isa.features import Generation, Target
from rocjitsu.isa.instruction import Instruction, Kind, Special


class LdsUse(Enum):
    NONE = auto()
    READ = auto()
    WRITE = auto()  # in order with the wave's reads
    LOAD = auto()  # from memory, in the background
    LOCATE = auto()  # finds where flat addresses reach it


class Traffic(NamedTuple):
    streams: tuple[Stream, ...] = ()
    lds: LdsUse = LdsUse.NONE


_UNCOUNTED = Traffic()
# The instructions that their encoding and operands do not tell apart, by whole mnemonics.
_EXCEPTIONS = {
    r"s_sendmsg(halt|_rtn_b32|_rtn_b64)?": Traffic((Stream.MESSAGE,)),
    r"s_barrier_signal_isfirst": Traffic((Stream.BARRIER,)),
    r"s_get_barrier_state": Traffic((Stream.SCALAR,)),
    r"ds_(swizzle|permute|bpermute|bpermute_fi)_b32": Traffic((Stream.LDS,)),
    r"(global|scratch)_load_lds_\w+": Traffic((Stream.LOAD,), LdsUse.LOAD),
    r"(global|cluster)_load_async_to_lds_b\d+": Traffic((Stream.ASYNC,), LdsUse.LOAD),
    r"global_store_async_from_lds_b\d+|ds_atomic_async_barrier_arrive_b64": Traffic((Stream.ASYNC,)),
    r"tensor_load_to_lds": Traffic((Stream.TENSOR,), LdsUse.LOAD),
    r"tensor_store_from_lds": Traffic((Stream.TENSOR,)),
    r"global_inv|buffer_gl[01]_inv": Traffic((Stream.LOAD,)),
    r"(global|flat)_prefetch_b8|ds_nop": _UNCOUNTED,
}
# The first that matches counts. All else is ordinary.
_PIPES = {
    r"v_wmma_f32_16x16x4_f32|v_wmma_ld_scale\w+": Stream.ORDINARY,
    r"v_(wmma|swmmac)_\w+|v_dot[248]_\w+": Stream.MATRIX,
    r"v_(s_)?(exp|log|rcp|rcp_iflag|rsq|sqrt|sin|cos|tanh)_b?f(16|32|64)": Stream.TRANSCENDENTAL,
    r"v_\w+_f64(_[iuf]32)?": Stream.DOUBLE,
}
_READS_LATE = re.compile(r"v_(wmma|swmmac)_\w+|v_dot[248]_\w+")

_APERTURE = ((Kind.SPECIAL, Special.SHARED_BASE), (Kind.SPECIAL, Special.SHARED_LIMIT))
_MEMORY_BASES = 15  # the hardware register that holds it too

_VECTOR_MEMORY = ("FLAT", "GLOBAL", "SCRATCH", "MUBUF", "MTBUF")
_IMAGES = ("MIMG", "VIMAGE", "VSAMPLE")
SOURCE_STREAMS = {
    "DS": Stream.LDS_SOURCES,
    **dict.fromkeys(("FLAT", "GLOBAL", "SCRATCH"), Stream.FLAT_SOURCES),
    **dict.fromkeys(("MUBUF", "MTBUF", "VIMAGE", "VSAMPLE"), Stream.BUFFER_SOURCES),
}


@cache
def _exception(name: str) -> Traffic | None:
    return next((traffic for names, traffic in _EXCEPTIONS.items() if re.fullmatch(names, name)), None)


@cache
def pipe_of(name: str) -> Stream:
    """The stream of a vector ALU instruction under expert scheduling."""
    return next((pipe for names, pipe in _PIPES.items() if re.fullmatch(names, name)), Stream.ORDINARY)


def reads_late(name: str) -> bool:
    """Whether a vector ALU instruction may still read its sources when the next instructions issue."""
    return _READS_LATE.fullmatch(name) is not None


def traffic_of(target: Target, instruction: Instruction) -> Traffic:
    encoding = instruction.encoding
    if exception := _exception(instruction.name):
        return exception
    if encoding == "SMEM":
        return Traffic((Stream.SCALAR,))
    if encoding == "DS":
        return _data_share(instruction)
    if encoding in _VECTOR_MEMORY:
        return _vector_memory(target, instruction)
    if encoding in _IMAGES:  # their operands are unknown, so they only push older loads along
        return Traffic((Stream.LOAD,))
    return Traffic(lds=LdsUse.LOCATE) if _locates_lds(instruction) else _UNCOUNTED


def _locates_lds(instruction: Instruction) -> bool:
    if instruction.name == "s_getreg_b32":
        return instruction.operands["imm"].value & 63 == _MEMORY_BASES
    return any(operand[:2] in _APERTURE for operand in instruction.operands.values())


def _data_share(instruction: Instruction) -> Traffic:
    if instruction.modifiers.get("gds"):
        return Traffic((Stream.GDS,))
    return Traffic((Stream.LDS,), LdsUse.WRITE if "data" in instruction.operands else LdsUse.READ)


def _vector_memory(target: Target, instruction: Instruction) -> Traffic:
    is_gfx9 = target.generation is Generation.GFX9
    stream = Stream.LOAD if is_gfx9 or "dst" in instruction.operands else Stream.STORE
    if instruction.encoding == "FLAT":
        streams = (Stream.FLAT_MEMORY, Stream.FLAT_LDS) if is_gfx9 else (stream, Stream.LDS)
        return Traffic(streams, LdsUse.WRITE if "data" in instruction.operands else LdsUse.NONE)
    to_lds = instruction.modifiers.get("lds") and instruction.name != "buffer_store_lds_dword"
    return Traffic((stream,), LdsUse.LOAD if to_lds else LdsUse.NONE)
