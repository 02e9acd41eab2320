"""Collects the target instructions that stand for one source instruction, and lends them registers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from rocjitsu.isa.effects import FIRST_BIT, VECTOR_ALU, Effects, effects, registers
from rocjitsu.isa.encode import encode
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import EncodeError, Instruction, Kind, Operand
from rocjitsu.rewrite.translate.catalog import LANES, forms
from rocjitsu.rewrite.translate.operands import (
    CONSTANTS,
    EXEC,
    SOURCES,
    constant,
    dwords_of,
    overlap,
    plain,
    signed_like,
)

MODE = 1  # among the hardware registers
_ABORT = 2  # the trap that ends a program
# How many scalar values a vector instruction can read, where that is not two.
_SCALAR_SOURCES = dict.fromkeys(("v_lshlrev_b64", "v_lshrrev_b64", "v_ashrrev_i64", "v_div_fmas_f32"), 1)
_SCALAR_SOURCES["v_div_fmas_f64"] = 1
_TAKE_A_MASK = ("v_cndmask_b32", "v_add_co_ci_u32", "v_sub_co_ci_u32", "v_subrev_co_ci_u32")


class Untranslatable(Exception):
    """An instruction has no translation. The message completes a sentence that starts with its name."""


class OutOfRegisters(Exception):
    def __init__(self, kind: Kind) -> None:
        self.kind = kind


class Setting(NamedTuple):
    """What a translation depends on besides the instruction."""

    source: Target
    target: Target
    first_agpr: int  # the VGPR that stands for a0
    ieee_mode: bool = True
    dx10_clamp: bool = True
    spread: bool = False  # whether a workgroup may span two compute units, each with its own cache


class Step(NamedTuple):
    """A target instruction."""

    instruction: Instruction
    code: bytes
    effects: Effects
    back: int = 0  # in the branch that closes a loop: how many steps earlier the loop starts


@lru_cache(1 << 16)
def _step(
    target: Target,
    name: str,
    operands: tuple[tuple[str, Operand], ...],
    modifiers: tuple[tuple[str, int], ...],
    extension: str,
) -> Step:
    problem = f"{target.name} has no {name} {extension}".rstrip()
    rows = forms(target).get((name, extension), [])
    # Short encodings choose a high half by a register's number, which disassemblers show as another register.
    for opcode in rows[-1:] if "op_sel" in dict(modifiers) else rows:
        widths = {slot.role: slot.dwords for slot in opcode.operands}
        sized = {
            role: operand._replace(dwords=widths.get(role, 1)) if operand.kind in CONSTANTS else operand
            for role, operand in operands
        }
        instruction = Instruction(name, opcode.encoding, 0, sized, dict(modifiers), extension)
        try:
            code = encode(target, instruction, LANES)
        except EncodeError as error:
            problem = str(error)
        else:
            return Step(instruction._replace(size=len(code)), code, effects(target, instruction, LANES))
    raise Untranslatable(f"has no translation in this form ({problem})")


@lru_cache(1 << 12)
def step(target: Target, name: str, *operands: Operand | int | None, **modifiers: int) -> Step:
    """One instruction, in its shortest encoding, from operands in the order of assembly. None is `off`."""
    named = tuple(_by_role(target, name, operands).items())
    return _step(target, name, named, tuple(modifiers.items()), "")


def _by_role(target: Target, name: str, operands: tuple[Operand | int | None, ...]) -> dict[str, Operand]:
    named = {}
    for slot, operand in zip(forms(target)[name, ""][-1].operands, operands, strict=True):
        if isinstance(operand, int):
            operand = Operand(Kind.IMMEDIATE, operand & 0xFFFF) if slot.role == "imm" else constant(operand)
        if operand is not None:
            named[slot.role] = operand
    return named


class Emitter:
    def __init__(self, setting: Setting, free: int) -> None:
        """`free` is the set of registers that may be overwritten."""
        self.setting = setting
        self.steps: list[Step] = []
        self._free = free

    def emit(self, name: str, *operands: Operand | int, **modifiers: int) -> None:
        """Add an instruction, with its operands in the order of assembly."""
        self.put(name, _by_role(self.setting.target, name, operands), modifiers)

    def put(
        self, name: str, operands: Mapping[str, Operand], modifiers: Mapping[str, int], extension: str = ""
    ) -> None:
        target = self.setting.target
        with self.temporaries():
            if forms(target)[name, ""][0].encoding in VECTOR_ALU:
                operands = self._within_limits(name, operands)
            chosen = tuple((key, int(value)) for key, value in modifiers.items() if value)
            self.steps.append(_step(target, name, tuple(operands.items()), chosen, extension))

    def compute(self, name: str, *sources: Operand | int, **modifiers: int) -> Operand:
        """Add a vector instruction whose result goes to new registers."""
        result = self.vector(forms(self.setting.target)[name, ""][-1].operands[0].dwords)
        self.emit(name, result, *sources, **modifiers)
        return result

    def compare(self, name: str, *sources: Operand | int) -> Operand:
        mask = self.scalar(2)
        self.emit(name, mask, *sources)
        return mask

    def move(self, destination: Operand, source: Operand) -> None:
        name = "v_mov_b32" if destination.kind is Kind.VGPR else "s_mov_b32"
        for to, dword in zip(dwords_of(destination), dwords_of(source), strict=True):
            if to != dword:
                self.emit(name, to, dword)

    def copy(self, source: Operand) -> Operand:
        """New vector registers with an operand's bits. The result has its sign modifiers."""
        copied = self.vector(source.dwords)
        self.move(copied, source)
        return signed_like(copied, source)

    def mask(self, lanes: int) -> Operand:
        pair = self.scalar(2)
        for index, dword in enumerate(dwords_of(pair)):
            self.emit("s_mov_b32", dword, lanes >> 32 * index)
        return pair

    def vector(self, dwords: int = 1) -> Operand:
        return self._take(Kind.VGPR, dwords, alignment=1)

    def scalar(self, dwords: int = 1) -> Operand:
        return self._take(Kind.SGPR, dwords, alignment=min(dwords, 4))

    def repeat(self, branch: str, start: int) -> None:
        """Close a loop that began when there were `start` steps."""
        self.steps.append(step(self.setting.target, branch, 0)._replace(back=len(self.steps) - start))

    def trap_if_scc(self) -> None:
        self.emit("s_cbranch_scc0", 1)
        self.emit("s_trap", _ABORT)

    @contextmanager
    def temporaries(self) -> Iterator[None]:
        """Registers that are taken inside are free again afterwards."""
        free = self._free
        yield
        self._free = free

    @contextmanager
    def keeping_scc(self) -> Iterator[None]:
        saved = self.scalar()
        self.emit("s_cselect_b32", saved, 1, 0)
        yield
        self.emit("s_cmp_lg_u32", saved, 0)

    @contextmanager
    def in_lanes(self, mask: Operand | int) -> Iterator[None]:
        saved = self.scalar(2)
        self.emit("s_mov_b64", saved, EXEC)
        if mask != EXEC:
            self.emit("s_mov_b64", EXEC, mask)
        yield
        self.emit("s_mov_b64", EXEC, saved)

    @contextmanager
    def in_float_mode(self, lowest: int, width: int, bits: int) -> Iterator[None]:
        """With a field of MODE changed."""
        saved, field = self.scalar(), MODE | lowest << 6 | width - 1 << 11
        self.emit("s_getreg_b32", saved, field)
        self.emit("s_setreg_imm32_b32", field, Operand(Kind.LITERAL, bits))
        yield
        self.emit("s_setreg_b32", field, saved)

    def _take(self, kind: Kind, dwords: int, alignment: int) -> Operand:
        free = self._free >> FIRST_BIT[kind]
        ones = (1 << dwords) - 1
        for first in range(0, 256 if kind is Kind.VGPR else 106, alignment):
            if free >> first & ones == ones:
                self._free &= ~registers(kind, first, dwords)
                return Operand(kind, first, dwords)
        raise OutOfRegisters(kind)

    def _within_limits(self, name: str, operands: Mapping[str, Operand]) -> dict[str, Operand]:
        """Copy to vector registers the scalar sources that the instruction could not read.

        A wave of 64 lanes may run in two passes, so the first must not write a mask over a source.
        """
        legal = dict(operands)
        masks = [each for role, each in legal.items() if role not in SOURCES and each.dwords == 2]
        read = {plain(legal["src2"])} if name in _TAKE_A_MASK else set()
        for role in SOURCES[: 2 if name in _TAKE_A_MASK else 3]:
            source = legal.get(role)
            if source is None or source.kind in (Kind.VGPR, Kind.INLINE):
                continue
            wanted = read | {plain(source)}
            literals = sum(each.kind is Kind.LITERAL for each in wanted)
            too_many = len(wanted) > _SCALAR_SOURCES.get(name, 2) or literals > 1
            if too_many or any(overlap(source, mask) for mask in masks):
                legal[role] = self.copy(source)
            else:
                read = wanted
        return legal
