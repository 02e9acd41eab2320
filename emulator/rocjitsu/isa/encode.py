"""Turns instructions into bytes."""

from collections.abc import Iterator

from rocjitsu.isa.decode import decode
from rocjitsu.isa.encodings import encodings
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import DecodeError, EncodeError, Instruction
from rocjitsu.isa.opcodes import Opcode, table


def encode(target: Target, instruction: Instruction, lanes: int | None = None) -> bytes:
    """The bytes that decode to an instruction. Its `size` is not consulted: it follows from the rest."""
    problem = f"there is no such opcode in {instruction.encoding} {instruction.extension}".rstrip()
    for opcode, second in layouts(target, instruction, lanes):
        word = place(opcode, instruction)
        size = opcode.form.size(word)
        if second and instruction.paired:
            word |= place(second, instruction.paired)
            size = max(size, second.form.size(word))
        data = (word & ((1 << (size * 8)) - 1)).to_bytes(size, "little")
        # Reading the bytes back is the one check of every limit of every field.
        try:
            problem = _difference(instruction, decode(target, data, lanes=lanes))
        except DecodeError as error:
            problem = str(error)
        if not problem:
            return data
    raise EncodeError(f"cannot encode {instruction.name} for {target.name}: {problem}")


def layouts(
    target: Target, instruction: Instruction, lanes: int | None = None
) -> Iterator[tuple[Opcode, Opcode | None]]:
    """The rows that an instruction may have come from, each with that of VOPD's second operation."""
    rows = table(target, lanes)
    wanted = (instruction.encoding, instruction.extension)
    matching = (encoding for encoding in encodings(target) if (encoding.name, encoding.extension) == wanted)
    for opcode in rows.named(instruction.name, matching):
        partner = opcode.form.encoding.partner
        if partner is None:
            yield opcode, None
        elif instruction.paired:
            yield from ((opcode, second) for second in rows.named(instruction.paired.name, [partner]))


def place(opcode: Opcode, instruction: Instruction) -> int:
    """An instruction's bits, with no check that its values fit."""
    form = opcode.form
    word = form.encoding.pattern | form.encoding.opcode.place(opcode.number) | form.fill
    for slot in form.operands:
        word |= slot.place(instruction.operands.get(slot.role), instruction.modifiers.get("op_sel", 0))
    for modifier in form.modifiers:
        word |= modifier.field.place(instruction.modifiers.get(modifier.name, 0))
    return word


def _difference(wanted: Instruction, found: Instruction) -> str:
    """The first way in which the instruction that was decoded is not the one that was wanted, if any."""
    is_same_opcode = (found.name, found.extension) == (wanted.name, wanted.extension)
    if not is_same_opcode or bool(found.paired) != bool(wanted.paired):
        return f"its bytes would be {found.name} {found.extension}".rstrip()
    for role in {**wanted.operands, **found.operands}:
        if wanted.operands.get(role) != found.operands.get(role):
            return f"its {role} cannot be {wanted.operands.get(role, 'absent')}"
    for name in {**wanted.modifiers, **found.modifiers}:
        if wanted.modifiers.get(name, 0) != found.modifiers.get(name, 0):
            return f"its {name} cannot be {wanted.modifiers.get(name, 0)}"
    return _difference(wanted.paired, found.paired) if wanted.paired and found.paired else ""
