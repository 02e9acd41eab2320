"""The opcode tables, which tools/generate_tables.py makes by asking LLVM.

A table is a list of groups. A group is one or more lines of forms (see `form`), for an encoding and its
variants, and then an indented line for each opcode that has just those forms: its number, its name, and the
targets that have it, unless the whole generation does.
"""

import os
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from rocjitsu.isa.encodings import encodings
from rocjitsu.isa.encodings.encoding import Encoding
from rocjitsu.isa.features import Target
from rocjitsu.isa.form import Form, OperandSlot

TABLES = os.path.join(os.path.dirname(__file__), "tables")


class Opcode(NamedTuple):
    """A row of a table. An opcode has one for each encoding and extension that it comes in."""

    name: str
    number: int
    form: Form

    @property
    def encoding(self) -> str:
        return self.form.encoding.name

    @property
    def extension(self) -> str:
        return self.form.encoding.extension

    @property
    def operands(self) -> tuple[OperandSlot, ...]:
        """The operands in assembly order. Some widths depend on modifiers."""
        return self.form.operands


class Table:
    """One target's opcodes. Forms are parsed when they are first asked for."""

    def __init__(self, target: Target, lanes: int) -> None:
        self._form = cache(lambda encoding, columns: Form(target, lanes, encoding, columns))
        self._rows: dict[tuple[str, int], tuple[str, str]] = {}
        with open(os.path.join(TABLES, f"{target.generation.name.lower()}.txt")) as file:
            groups = file.read().split("\n\n")[1:]  # after the heading
        for group in groups:
            head, *rows = group.split("\n    ")
            forms = [line.split(" ", 1) for line in head.split("\n")]
            for row in rows:
                number, name, *targets = row.split()
                if not targets or target.name in targets:
                    for label, columns in forms:
                        self._rows[label, int(number)] = (name, columns)

    def numbered(self, encoding: Encoding, number: int) -> Opcode | None:
        row = self._rows.get((encoding.label, number))
        return row and Opcode(row[0], number, self._form(encoding, row[1]))

    def named(self, name: str, among: Iterable[Encoding]) -> Iterator[Opcode]:
        for encoding in among:
            number = self._numbers.get((encoding.label, name))
            if number is not None and (opcode := self.numbered(encoding, number)):
                yield opcode

    @cached_property
    def _numbers(self) -> dict[tuple[str, str], int]:
        return {(label, name): number for (label, number), (name, _) in self._rows.items()}


_table = cache(Table)


def table(target: Target, lanes: int | None = None) -> Table:
    return _table(target, lanes or target.lanes)


def opcodes(target: Target, lanes: int | None = None) -> Iterator[Opcode]:
    rows = table(target, lanes)
    for first in encodings(target):
        if first.partner and lanes == 64:  # VOPD is only for wave32
            continue
        for encoding in filter(None, (first, first.partner)):
            for number in range(1 << encoding.opcode.width):
                if opcode := rows.numbered(encoding, number):
                    yield opcode
