"""Instructions made ready to run: each has its handler, and the bytes of its record."""

import struct
from itertools import cycle
from typing import NamedTuple

from rocjitsu.engine import forms
from rocjitsu.engine.forms import Form, Setting
from rocjitsu.engine.handlers import threaded
from rocjitsu.engine.native.library import Library
from rocjitsu.engine.state import WINDOWS, AccessRecord, Record, Window
from rocjitsu.isa.decode import MAX_INSTRUCTION_BYTES, decode, may_be_prefix
from rocjitsu.isa.instruction import DecodeError, Instruction, Kind, Operand
from rocjitsu.isa.semantics import DEFINITIONS
from rocjitsu.isa.semantics.definitions import Flow
from rocjitsu.isa.semantics.dual import in_sequence
from rocjitsu.isa.semantics.mode import VECTOR_SKIP
from rocjitsu.isa.semantics.wave import Space, Unsupported
from rocjitsu.isa.vgpr_msb import msbs_in, with_msbs

_SCALAR_ENCODINGS = {"SOP1", "SOP2", "SOPK", "SOPC", "SOPP", "SMEM"}
_MOST_REMEMBERED = 100_000  # so that a run that keeps making kernels does not keep growing
_FALL_THROUGH = Instruction("s_branch", "SOPP", 0, {"imm": Operand(Kind.IMMEDIATE, 0)}, {})


class Step(NamedTuple):
    code: bytes
    instruction: Instruction | None
    flow: Flow
    handler: bytes = b""  # a `Record` or an `AccessRecord`
    fields: bytes = b""
    form: Form | None = None
    problem: str = ""  # why it cannot run
    before: tuple["Step", ...] = ()  # the other parts of a dual instruction, which have no code of their own


class Steps:
    """Makes the steps for one setting. Kernels repeat themselves and each other, so it remembers them."""

    def __init__(self, library: Library, setting: Setting, lacking: frozenset[str]) -> None:
        self._library = library
        self.setting = setting
        self._lacking = lacking
        self._msbs = msbs_in(setting.mode) if setting.target.has_1024_addressable_vgprs else 0
        self._windows = cycle(range(WINDOWS))  # so that the accesses of a loop have one each
        self._known: dict[bytes, Step] = {}
        self.fall_through = self._prepare(b"", _FALL_THROUGH)

    def at(self, code: bytes, offset: int) -> Step:
        # No remembered instruction is the start of a longer one.
        known = self._known
        if step := known.get(code[offset : offset + 4]) or known.get(code[offset : offset + 8]):
            return step
        try:
            instruction = decode(self.setting.target, code, offset, self.setting.lanes)
        except DecodeError as error:
            return self._illegal(code[offset : offset + MAX_INSTRUCTION_BYTES // 2], None, str(error))
        encoded = code[offset : offset + instruction.size]
        if step := known.get(encoded):
            return step
        *parts, last = in_sequence(with_msbs(instruction, self._msbs))
        before = tuple(self._prepare(b"", part)._replace(instruction=instruction) for part in parts)
        step = self._prepare(encoded, last)._replace(instruction=instruction, before=before)
        if len(known) >= _MOST_REMEMBERED:
            known.clear()
        if not may_be_prefix(instruction):
            known[encoded] = step
        return step

    def _prepare(self, code: bytes, instruction: Instruction) -> Step:
        definition = DEFINITIONS.get(instruction.name)
        if definition is None:
            return self._illegal(code, instruction, f"{instruction.name} is not supported")
        if instruction.name in self._lacking:
            return self._illegal(code, instruction, f"{instruction.name} needs stepping B0; hotswap the code")
        skipped = self.setting.mode & VECTOR_SKIP and instruction.encoding not in _SCALAR_ENCODINGS
        if definition.flow is Flow.NO_EFFECT or skipped:
            return Step(code, instruction, Flow.NO_EFFECT)
        form, fields = forms.split(instruction, definition, self.setting)
        try:
            handler = self._library.address(threaded.handler(form))
        except Unsupported as error:
            return self._illegal(code, instruction, f"{instruction.name} {error} is not supported")
        packed = struct.pack(f"<{len(fields)}I", *fields).ljust(threaded.record_size(0, len(fields)), b"\0")
        header = Record.new(handler=handler)
        if form.space:
            window = next(self._windows) * Window.SIZE if form.space is Space.GLOBAL else 0
            header = AccessRecord.new(handler=handler, general=handler, window=window)
        return Step(code, instruction, definition.flow, bytes(header), packed, form)

    def _illegal(self, code: bytes, instruction: Instruction | None, problem: str) -> Step:
        handler = self._library.address(threaded.illegal())
        return Step(code, instruction, Flow.ELSEWHERE, handler.to_bytes(8, "little"), problem=problem)
