"""Finds the names that LLVM gives to hardware registers, messages, versions and buffer formats."""

import re
from collections import defaultdict
from typing import NamedTuple

from rocjitsu.isa.encodings.bits import Bits
from rocjitsu.isa.targets import TARGETS, Generation
from tools.subject import llvm, with_field


class _Question(NamedTuple):
    kind: str
    line: str  # an instruction that shows such a name
    fields: tuple[str, str, str]  # where its number is, in each generation
    answer: str


_QUESTIONS = (
    _Question("hwreg", "s_getreg_b32 s0, hwreg(0)", ("5:0", "5:0", "5:0"), r"hwreg\((HW_\w+)\)"),
    _Question("sendmsg", "s_sendmsg 0", ("9:0", "7:0", "7:0"), r"sendmsg\((MSG_.*)\)"),
    _Question("version", "s_version 0", ("7:0", "7:0", "7:0"), r"(UC_\w+)"),
    _Question(
        "format", "tbuffer_load_format_x v0, off, s[0:3], s0", ("25:19", "25:19", "61:55"), r"format:\[(.*)\]"
    ),
)


def symbol_table() -> str:
    found: dict[tuple[str, int, str], list[str]] = defaultdict(list)
    for target in TARGETS.values():
        tool = llvm(target.name, target.lanes)
        for question, data in zip(_QUESTIONS, tool.assemble([each.line for each in _QUESTIONS]), strict=True):
            if data is None:
                continue
            bits = Bits(question.fields[list(Generation).index(target.generation)])
            for number in range(1 << bits.width):
                word = with_field(int.from_bytes(data, "little"), bits, number)
                text, _ = tool.disassemble(word.to_bytes(len(data), "little"))
                is_canonical = (
                    question.kind != "sendmsg"
                    or target.generation is not Generation.GFX9
                    or not number & 0x80
                )
                if is_canonical and (match := re.search(question.answer, text)):
                    found[question.kind, number, match[1]].append(target.name)
    return "".join(
        f"{kind} {number} | {text} | {' '.join(targets)}\n"
        for (kind, number, text), targets in sorted(found.items())
    )
