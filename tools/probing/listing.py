"""Splits a line of LLVM's disassembly into its parts."""

import re
from typing import NamedTuple

from rocjitsu.isa.selectors import FIRST_VGPR

_COMPLAINT = re.compile(r"\s*/\*.*?\*/|\s*;.*")
_SUFFIX = re.compile(r"(_e32|_e64)?(_dpp|_sdwa)?$")
_TOP_LEVEL_COMMA = re.compile(r", (?![^(]*\))")
_REGISTERS = re.compile(r"\b([vas])(?:(\d+)|\[(\d+):(\d+)\])")
_OPERAND_AND_REST = re.compile(r"(\w+\(.*?\)|\S+)\s*(.*)")


class Registers(NamedTuple):
    selector: int  # of the first
    dwords: int


class Listing(NamedTuple):
    text: str
    name: str
    suffix: str
    operands: list[str]  # an instruction with none has its first modifier here
    words: frozenset[str]
    complaints: int  # comments in which LLVM says that something is invalid

    @classmethod
    def parse(cls, line: str) -> "Listing":
        text, complaints = _COMPLAINT.subn("", line)
        mnemonic, _, rest = text.partition(" ")
        name = _SUFFIX.sub("", mnemonic)
        operands = _TOP_LEVEL_COMMA.split(rest)
        last = _OPERAND_AND_REST.match(operands.pop())
        if last:
            operands.append(last[1])
        return cls(text, name, mnemonic.removeprefix(name), operands, frozenset(rest.split()), complaints)

    def registers(self, position: int) -> Registers | None:
        match = _REGISTERS.search(self.operands[position]) if position < len(self.operands) else None
        if not match:
            return None
        file, single, first, last = match.groups()
        selector = int(single or first) + (0 if file == "s" else FIRST_VGPR)
        return Registers(selector, 1 if single else int(last) - int(first) + 1)

    def position_of(self, selector: int | None) -> int | None:
        """Which operand starts at a register. Register 0 does not count, since all unset fields name it."""
        for position in range(len(self.operands)):
            registers = self.registers(position)
            if registers and registers.selector == selector and selector % FIRST_VGPR:
                return position
        return None

    def bit_list(self, name: str) -> list[str] | None:
        match = re.search(rf"\b{name}:\[(.*?)\]", self.text)
        return match[1].split(",") if match else None
