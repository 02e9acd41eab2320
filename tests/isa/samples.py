"""Seeded random instructions of every opcode, each with what LLVM says that it is."""

import re
from random import Random
from typing import NamedTuple

from rocjitsu.isa import selectors
from rocjitsu.isa.encodings import encodings
from rocjitsu.isa.encodings.operands import Immediate
from rocjitsu.isa.features import Generation
from rocjitsu.isa.targets import GFX1250, TARGETS
from tools.llvm import llvm, survives_literal
from tools.probing.subject import DUAL_MOV, FIXED_MODIFIERS

MODES = [(target, lanes) for target in TARGETS.values() for lanes in target.wave_sizes]
MODE_NAMES = [f"{target.name}-wave{lanes}" for target, lanes in MODES]

_ATTEMPTS = 400
_NAMED_SCALARS = [*range(102, 128), *range(235, 240), 251, 252, 253]
_LITERALS = [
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
]
_DPP_CONTROLS = [
    0x1B,
    0x101,
    0x11F,
    0x128,
    *range(0x130, 0x140, 4),
    *range(0x140, 0x144),
    0x153,
    0x15F,
    0x16F,
]
_MATRIX_FORMATS = 5
# LLVM crashes on the reserved values of these.
_VALUE_COUNTS = {"sdwa_part": 7, "sdwa_unused": 3, "scale_format": 3, "matrix_format": _MATRIX_FORMATS}
_UNTRUSTED = re.compile(
    r"""/\*|;                        # its complaints
      | ,\ vcc(_lo)?\|               # it puts the bars of v_cndmask_b32_dpp around two operands
      | v_fmac_\w+_e64_dpp[^:]*0x    # it shows the selectors of these constants
      | tensor_save\ null            # a null base is `off` everywhere else
    """,
    re.VERBOSE,
)


class Sample(NamedTuple):
    data: bytes
    text: str


def samples(target, lanes, opcode, count):
    """Instructions that LLVM takes without complaint. The first has only plain registers."""
    random = Random(f"{target.name} {lanes} {opcode.form.encoding.label} {opcode.name}")
    found = []
    for _ in range(_ATTEMPTS):
        data = _Sampler(random, target, opcode, wildness=0.4 if found else 0).word().to_bytes(24, "little")
        text, size = llvm(target.name, lanes).disassemble(data)
        if size >= opcode.form.encoding.size and not _UNTRUSTED.search(text):
            found.append(Sample(data[:size], _as_we_print(target, text)))
        if len(found) == count:
            return found
    raise AssertionError(f"LLVM takes too few samples of {opcode.name} in {opcode.form.encoding.label}")


def _as_we_print(target, text):
    """On GFX12 we show a half of a register only if it is the high one and no `op_sel` says so."""
    text = " ".join(text.split())
    if target.generation is not Generation.GFX12:
        return text
    return re.sub(r"(?<=\d)\.[lh]\b" if " op_sel:" in text else r"(?<=\d)\.l\b", "", text)


class _Sampler:
    def __init__(self, random, target, opcode, wildness):
        self.random = random
        self.target = target
        self.opcode = opcode
        self.wildness = wildness  # the chance that an operand is not a plain register
        self.scalar_from = random.choice([0, 1, 2, *[len(opcode.operands)] * 5])  # some take nothing else
        self.literal = random.choice([selectors.LITERAL, selectors.LITERAL64][: 1 + (target == GFX1250)])

    def word(self):
        form, random = self.opcode.form, self.random
        encoding = form.encoding
        word = 0
        for modifier in form.modifiers:
            word |= modifier.field.place(self._modifier(modifier))
        for slot in form.operands:
            word = self._with_switches(self._with_operand(word, slot), slot)
        word = (word & ~encoding.pattern_mask) | encoding.pattern | form.fill
        for whole in encodings(self.target):
            if whole.partner and encoding in (whole, whole.partner):
                word |= whole.opcode.place(DUAL_MOV) | whole.partner.opcode.place(DUAL_MOV)
        literal = random.choice([random.choice(_LITERALS), random.getrandbits(64)])
        return encoding.opcode.replace(word, self.opcode.number) | (literal << (encoding.size * 8))

    def _modifier(self, modifier):
        field = modifier.field
        if field.style == "dpp16":
            return self.random.choice(_DPP_CONTROLS)
        if field.style == "dpp8":  # LLVM misreads some small values as inline constants
            return self.random.randrange(256, 1 << field.bits.width)
        if field.style == "unshown" and modifier.name in FIXED_MODIFIERS:
            return FIXED_MODIFIERS[modifier.name]
        value = self.random.randrange(_VALUE_COUNTS.get(field.style, 1 << field.bits.width))
        return self.random.choice([0, value & modifier.used])

    def _with_operand(self, word, slot):
        field, random = slot.field, self.random
        if isinstance(field, Immediate):
            return word | field.bits.place(random.getrandbits(random.randint(1, field.bits.width)))
        alignment = slot.dwords if slot.dwords <= 2 else 4
        vector = selectors.FIRST_VGPR + random.randrange(0, 254 - slot.dwords, min(alignment, 2))
        scalar = random.randrange(0, 103 - slot.dwords, alignment)
        choices = (
            [scalar, vector] if self.opcode.operands.index(slot) >= self.scalar_from else [vector, scalar]
        )
        if "format" in slot.flags:  # LLVM crashes on anything else
            choices = [vector]
        elif random.random() < self.wildness:
            choices.insert(0, random.choice(self._unusual_selectors(slot, scalar)))
        word &= ~field.bits.mask
        words = [word | field.place(selector) for selector in choices]
        return next(
            (each for each, wanted in zip(words, choices, strict=True) if field.selector(each) == wanted),
            word,
        )

    def _unusual_selectors(self, slot, scalar):
        named = _NAMED_SCALARS + [230, 231] * (self.target == GFX1250)
        groups = [[None], [scalar], named, list(selectors.INLINE_INTEGERS), selectors.INLINE_FLOATS]
        takes_literal = any(slot.field.selector(value) == self.literal for _, value, _ in slot.literals)
        if takes_literal and survives_literal(self.opcode.name):
            groups.append([self.literal])
        return [self.random.choice(group) for group in groups]

    def _with_switches(self, word, slot):
        for name in sorted(slot.flags & slot.field.switches.keys()):
            bits = slot.field.switches[name]
            if name == "format":
                word = bits.replace(word, self.random.randrange(_MATRIX_FORMATS))
            elif self.random.random() < 0.3:
                word |= bits.mask
        return word
