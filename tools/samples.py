"""Random instructions of a given opcode, for holding the decoder, printer and encoder to LLVM."""

import re
from random import Random

from rocjitsu.isa import selectors
from rocjitsu.isa.encodings.operands import Immediate
from rocjitsu.isa.form import Slot
from rocjitsu.isa.opcodes import Opcode
from rocjitsu.isa.targets import GFX1250, Generation, Target
from tools.llvm import survives_literal

_SCALARS = (*range(102, 128), *range(235, 240), 251, 252, 253)
_CONSTANTS = (*selectors.INLINE_INTEGERS, *(*selectors.INLINE_FLOATS,) * 6)
_LITERALS = (
    0,
    1,
    64,
    65,
    0xFFF0,
    0xFFFFFFF0,
    0x3C00,
    0x3F80,
    0x3F800000,
    0x3FF00000,
    0x3FF << 52,
    0x4059 << 48,
)
_DPP_CONTROLS = (
    0xE4,
    0x1B,
    0x101,
    0x11F,
    0x128,
    0x130,
    0x134,
    0x138,
    0x13C,
    0x140,
    0x141,
    0x142,
    0x143,
    0x153,
    0x16F,
)
_VALUE_COUNTS = {
    "sdwa_part": 7,
    "sdwa_unused": 3,
    "scale_format": 3,
    "matrix_format": 5,
}  # LLVM crashes on others
_FORMAT_COUNT = 5


def random_word(random: Random, target: Target, opcode: Opcode, wildness: float) -> int:
    """Bits for an opcode's own fields, and for a literal. `wildness` is the chance of each unusual choice."""
    form = opcode.form
    encoding = form.encoding
    word = 0
    for modifier in form.modifiers:
        field = modifier.field
        if field.style == "dpp16":
            word |= field.place(random.choice(_DPP_CONTROLS))
        elif field.style == "dpp8":  # LLVM 22 misreads some small values as inline constants
            word |= field.place(random.randrange(256, 1 << field.bits.width))
        elif field.style == "unshown" and modifier.name == "op_sel_hi":
            word |= field.mask
        elif random.random() < 0.5:
            count = _VALUE_COUNTS.get(field.style, 1 << field.bits.width)
            word |= field.place(random.randrange(count) & modifier.used)
    for slot in form.operands:
        word = _with_operand(random, target, opcode, slot, word, wildness)
    literal = random.choice(_LITERALS) if random.random() < 0.5 else random.getrandbits(64)
    word = word & ~encoding.pattern_mask | encoding.pattern | encoding.opcode.place(opcode.number) | form.fill
    return word | literal << encoding.size * 8


def _with_operand(
    random: Random, target: Target, opcode: Opcode, slot: Slot, word: int, wildness: float
) -> int:
    field = slot.field
    if isinstance(field, Immediate):
        return word | field.bits.place(random.getrandbits(random.randint(1, field.bits.width)))
    literals = [selectors.LITERAL, selectors.LITERAL64][: 2 if target == GFX1250 and slot.dwords == 2 else 1]
    vector = selectors.FIRST_VGPR + random.randrange(0, 256 - slot.dwords, 1 if slot.dwords == 1 else 2)
    scalar = random.randrange(0, 103 - slot.dwords, min(slot.dwords + 1 & ~1, 4) if slot.dwords > 1 else 1)
    choices: list[int | None] = [vector, scalar]
    if random.random() < wildness and "format" not in slot.traits:  # LLVM crashes on a constant matrix
        unusual = [
            None,
            scalar,
            random.choice(_SCALARS + (230, 231) * (target == GFX1250)),
            random.choice(_CONSTANTS),
        ]
        choices.insert(
            0, random.choice(unusual + (literals if slot.literals and survives_literal(opcode.name) else []))
        )
    word &= ~field.bits.mask
    word |= next(
        (bits for each in choices if field.selector(word | (bits := field.place(each))) == each),
        field.place(vector),
    )
    for name in sorted(slot.traits & field.switches.keys()):
        bits = field.switches[name]
        if name == "format":
            word = word & ~bits.mask | bits.place(random.randrange(_FORMAT_COUNT))
        elif random.random() < 0.3:
            word |= bits.mask
    return word


def as_we_print_halves(target: Target, text: str) -> str:
    """LLVM's true16 text, without the halves that we leave out on GFX12 as llvm-objdump does by default."""
    if target.generation is not Generation.GFX12:
        return text
    return re.sub(r"(?<=\d)\.[lh]\b" if " op_sel:" in text else r"(?<=\d)\.l\b", "", text)
