"""The emitter, through which rules write the target's instructions and take temporary registers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rocjitsu.isa.effects import FIRST_BIT, registers
from rocjitsu.isa.hwreg import Hwreg, HwregField
from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.isa.units import VECTOR_ALU
from rocjitsu.rewrite.register_sets import FILES
from rocjitsu.rewrite.translate.emitted import EmittedOp, Untranslatable, assemble, assemble_roles, by_role
from rocjitsu.rewrite.translate.equivalents import clears_high_half, equivalents, forms
from rocjitsu.rewrite.translate.operands import EXEC, dwords_of, signed_like
from rocjitsu.rewrite.translate.pair import KernelSetting, TranslationPair

_ABORT = 2  # the trap that ends a program


class OutOfRegisters(Exception):
    """A rule needs more temporaries than are free."""


class Emitter:
    """Collects the ops that stand for one source instruction. It may overwrite the registers in `free`."""

    def __init__(self, pair: TranslationPair, setting: KernelSetting, free: int) -> None:
        self.source, self.target, self.rules, self.setting = pair.source, pair.target, pair.rules, setting
        self.ops: list[EmittedOp] = []
        self._legalize, self._free = pair.legalize, free

    def translate(self, instruction: Instruction) -> None:
        """Add the translation of a source instruction in its plain form: without SDWA, DPP or indexing."""
        name, encoding, rules = instruction.name, instruction.encoding, self.rules
        if reason := rules.refusals.get(name):
            raise Untranslatable(reason)
        rule = rules.by_mnemonic.get(name) or rules.by_encoding.get(encoding, Emitter.reencode)
        with self.temporaries():
            rule(self, instruction)

    def reencode(self, instruction: Instruction) -> None:
        """Add a source instruction as it is, under the target's name for it."""
        name, operands = instruction.name, instruction.operands
        self.put(self.equivalent(name), operands, instruction.modifiers, instruction.extension)
        if clears_high_half(self.source, self.target, name):
            self.emit("v_and_b32", operands["dst"], 0xFFFF, operands["dst"])

    def equivalent(self, name: str) -> str:
        """The target's mnemonic for one of the source's."""
        if found := equivalents(self.source, self.target).get(name):
            return found
        raise Untranslatable(f"has no equivalent on {self.target.name}")

    def emit(self, name: str, *operands: Operand | int, **modifiers: int) -> None:
        """Add an instruction, with its operands in the order of assembly."""
        self.put(name, by_role(self.target, name, operands), modifiers)

    def put(
        self, name: str, operands: Mapping[str, Operand], modifiers: Mapping[str, int], extension: str = ""
    ) -> None:
        """Add an instruction, with its operands by their roles."""
        target = self.target
        with self.temporaries():
            if forms(target)[name, ""][0].encoding in VECTOR_ALU:
                operands = self._legalize(name, operands, self.copy)
            chosen = tuple((key, int(value)) for key, value in modifiers.items() if value)
            self.ops.append(assemble_roles(target, name, tuple(operands.items()), chosen, extension))

    def compute(self, name: str, *sources: Operand | int, **modifiers: int) -> Operand:
        """Add a vector instruction whose result goes to new registers."""
        result = self.vector(forms(self.target)[name, ""][-1].operands[0].dwords)
        self.emit(name, result, *sources, **modifiers)
        return result

    def compare(self, name: str, *sources: Operand | int) -> Operand:
        """Add a comparison whose mask goes to new registers."""
        mask = self.scalar(2)
        self.emit(name, mask, *sources)
        return mask

    def move(self, destination: Operand, source: Operand) -> None:
        name = "v_mov_b32" if destination.kind is Kind.VGPR else "s_mov_b32"
        for to, dword in zip(dwords_of(destination), dwords_of(source), strict=True):
            if to != dword:
                self.emit(name, to, dword)

    def copy(self, source: Operand) -> Operand:
        """Copy an operand's bits to new VGPRs. The result has the operand's sign modifiers."""
        copied = self.vector(source.dwords)
        self.move(copied, source)
        return signed_like(copied, source)

    def mask(self, lanes: int) -> Operand:
        """New SGPRs that hold a constant mask of lanes."""
        pair = self.scalar(2)
        for index, dword in enumerate(dwords_of(pair)):
            self.emit("s_mov_b32", dword, lanes >> (32 * index))
        return pair

    def vector(self, dwords: int = 1) -> Operand:
        """Take free VGPRs."""
        return self._take(Kind.VGPR, dwords, alignment=1)

    def scalar(self, dwords: int = 1) -> Operand:
        """Take free SGPRs."""
        return self._take(Kind.SGPR, dwords, alignment=min(dwords, 4))

    def repeat(self, branch: str, start: int) -> None:
        """Close a loop that began when there were `start` ops."""
        self.ops.append(assemble(self.target, branch, 0)._replace(back=len(self.ops) - start))

    def trap_if_scc(self) -> None:
        self.emit("s_cbranch_scc0", 1)
        self.emit("s_trap", _ABORT)

    @contextmanager
    def temporaries(self) -> Iterator[None]:
        """Registers that are taken inside the `with` block are free again after it."""
        free = self._free
        yield
        self._free = free

    @contextmanager
    def keeping_scc(self) -> Iterator[None]:
        """Restore SCC after the `with` block."""
        saved = self.scalar()
        self.emit("s_cselect_b32", saved, 1, 0)
        yield
        self.emit("s_cmp_lg_u32", saved, 0)

    @contextmanager
    def in_lanes(self, mask: Operand | int) -> Iterator[None]:
        """Set EXEC for the `with` block, and restore it afterwards."""
        saved = self.scalar(2)
        self.emit("s_mov_b64", saved, EXEC)
        if mask != EXEC:
            self.emit("s_mov_b64", EXEC, mask)
        yield
        self.emit("s_mov_b64", EXEC, saved)

    @contextmanager
    def in_float_mode(self, lowest: int, width: int, bits: int) -> Iterator[None]:
        """Set a field of MODE for the `with` block, and restore it afterwards."""
        saved, field = self.scalar(), HwregField(Hwreg.MODE, lowest, width).immediate
        self.emit("s_getreg_b32", saved, field)
        self.emit("s_setreg_imm32_b32", field, Operand(Kind.LITERAL, bits))
        yield
        self.emit("s_setreg_b32", field, saved)

    def _take(self, kind: Kind, dwords: int, alignment: int) -> Operand:
        free = (self._free & FILES[kind]) >> FIRST_BIT[kind]
        ones = (1 << dwords) - 1
        for first in range(0, free.bit_length(), alignment):
            if ((free >> first) & ones) == ones:
                self._free &= ~registers(kind, first, dwords)
                return Operand(kind, first, dwords)
        raise OutOfRegisters
