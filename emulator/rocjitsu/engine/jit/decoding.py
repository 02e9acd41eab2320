"""Instructions made ready to run: each has its handler compiled, and the bytes of its slot."""

import struct
from typing import NamedTuple

from rocjitsu.engine.abi.slots import AccessSlot, CodeSlot, pack_fields
from rocjitsu.engine.handlers.general import general_handler, illegal_handler
from rocjitsu.engine.machine import forms
from rocjitsu.engine.machine.forms import OpForm, WaveConfig
from rocjitsu.engine.native.library import RoutineLibrary
from rocjitsu.isa.decode import MAX_INSTRUCTION_BYTES, decode, may_be_prefix
from rocjitsu.isa.effects import writes_exec
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import DecodeError, Instruction, Kind, Operand
from rocjitsu.isa.semantics import DEFINITIONS
from rocjitsu.isa.semantics.definitions import Continuation
from rocjitsu.isa.semantics.dual import in_sequence
from rocjitsu.isa.semantics.mode import VECTOR_SKIP
from rocjitsu.isa.semantics.wave import Unsupported
from rocjitsu.isa.units import SCALAR
from rocjitsu.isa.vgpr_msb import msbs_in, with_msbs

_MAX_REMEMBERED = 100_000  # so that a run that keeps making kernels does not keep growing
_FALL_THROUGH = Instruction("s_branch", "SOPP", 0, {"imm": Operand(Kind.IMMEDIATE, 0)}, {})


class DecodedOp(NamedTuple):
    """An instruction with its slot. One that has no effect has no slot, and no form."""

    code: bytes
    instruction: Instruction | None  # None if the bytes do not decode, or the op is inserted
    flow: Continuation
    header: bytes = b""  # a `CodeSlot` or an `AccessSlot`
    fields: bytes = b""
    form: OpForm | None = None
    problem: str = ""  # why it cannot run
    before: tuple["DecodedOp", ...] = ()  # the other parts of a dual instruction, which have no code
    writes_exec: bool = False

    @classmethod
    def inserted(cls, handler: int, fields: bytes = b"") -> "DecodedOp":
        """An op that stands for no instruction, such as a callback."""
        return cls(b"", None, Continuation.ONWARD, handler.to_bytes(CodeSlot.SIZE, "little"), fields)

    @property
    def slot(self) -> bytes:
        return self.header + self.fields

    @property
    def field_values(self) -> tuple[int, ...]:
        """The fields of the op's form, without padding."""
        assert self.form
        return struct.unpack_from(f"<{len(self.form.field_names)}I", self.fields)

    def disassemble(self, target: Target) -> str:
        """The op's assembly, with its bytes if it cannot run."""
        from rocjitsu.isa.printer import assembly  # only a run that has something to report loads it

        if self.instruction is None:
            return self.code.hex(" ")
        text = assembly(target, self.instruction)
        return f"{text} ({self.code.hex(' ')})" if self.problem else text


class OpDecoder:
    """Makes the ops for one `WaveConfig`. Kernels repeat themselves and each other, so it remembers them."""

    def __init__(self, library: RoutineLibrary, config: WaveConfig, lacking: frozenset[str]) -> None:
        """`lacking` has the mnemonics that the GPU's stepping does not have."""
        self._library = library
        self.config = config
        self._lacking = lacking
        self._msbs = msbs_in(config.mode) if config.target.has_1024_addressable_vgprs else 0
        self._known: dict[bytes, DecodedOp] = {}
        self.fall_through = self._prepare(b"", _FALL_THROUGH)  # ends a block that is cut short

    def at(self, code: bytes, offset: int) -> DecodedOp:
        # No remembered instruction is the start of a longer one.
        known = self._known
        if op := known.get(code[offset : offset + 4]) or known.get(code[offset : offset + 8]):
            return op
        try:
            instruction = decode(self.config.target, code, offset, self.config.lanes)
        except DecodeError as error:
            return self._illegal(code[offset : offset + MAX_INSTRUCTION_BYTES // 2], None, str(error))
        encoded = code[offset : offset + instruction.size]
        if op := known.get(encoded):
            return op
        *parts, last = in_sequence(with_msbs(instruction, self._msbs))
        before = tuple(self._prepare(b"", part)._replace(instruction=instruction) for part in parts)
        op = self._prepare(encoded, last)._replace(instruction=instruction, before=before)
        if len(known) >= _MAX_REMEMBERED:
            known.clear()
        if not may_be_prefix(instruction):
            known[encoded] = op
        return op

    def _prepare(self, code: bytes, instruction: Instruction) -> DecodedOp:
        definition = DEFINITIONS.get(instruction.name)
        if definition is None:
            return self._illegal(code, instruction, f"{instruction.name} is not supported")
        if instruction.name in self._lacking:
            return self._illegal(code, instruction, f"{instruction.name} needs stepping B0; hotswap the code")
        is_skipped = (self.config.mode & VECTOR_SKIP) and instruction.encoding not in SCALAR
        if definition.flow is Continuation.NO_EFFECT or is_skipped:
            return DecodedOp(code, instruction, Continuation.NO_EFFECT)
        form, fields = forms.split(instruction, definition, self.config)
        try:
            handler = self._library.address(general_handler(form))
        except Unsupported as error:
            return self._illegal(code, instruction, f"{instruction.name} {error} is not supported")
        # `TerminatorSlot` starts as `CodeSlot` does, and its block adds the rest.
        header = bytes((AccessSlot if form.space else CodeSlot).new(handler=handler))
        op = DecodedOp(code, instruction, definition.flow, header, pack_fields(fields), form)
        return op._replace(writes_exec=True) if writes_exec(instruction) else op

    def _illegal(self, code: bytes, instruction: Instruction | None, problem: str) -> DecodedOp:
        header = CodeSlot.new(handler=self._library.address(illegal_handler()))
        return DecodedOp(code, instruction, Continuation.ELSEWHERE, bytes(header), problem=problem)
