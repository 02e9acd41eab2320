"""Turns bytes into instructions. Fields that an opcode does not use are ignored."""

from functools import cache

from rocjitsu.isa.encodings import encodings
from rocjitsu.isa.encodings.encoding import Encoding
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import DecodeError, Instruction
from rocjitsu.isa.opcodes import Opcode, table

MAX_INSTRUCTION_BYTES = 16
_PREFIX_MASK = 0xFF800000  # the longest prefix of any encoding


class _Opcodes(dict[int, Opcode | None]):
    """An encoding's opcodes by the bits of their field, filled as they are met."""

    def __init__(self, target: Target, lanes: int | None, encoding: Encoding) -> None:
        self._table = table(target, lanes)
        self._encoding = encoding

    def __missing__(self, bits: int) -> Opcode | None:
        opcode = self[bits] = self._table.numbered(self._encoding, self._encoding.opcode.read(bits))
        return opcode


class _Decoder:
    """Finds the opcode of an instruction of one target and wave size."""

    def __init__(self, target: Target, lanes: int | None) -> None:
        self._target = target
        self._opcodes = cache(lambda encoding: _Opcodes(target, lanes, encoding))
        self._candidates = cache(self._find_candidates)

    def _find_candidates(self, prefix: int) -> list[tuple[int, int, int, _Opcodes]]:
        return [
            (encoding.pattern_mask, encoding.pattern, encoding.opcode.mask, self._opcodes(encoding))
            for encoding in encodings(self._target)
            if ((prefix ^ encoding.pattern) & encoding.pattern_mask & _PREFIX_MASK) == 0
        ]

    def identify(self, data: bytes, offset: int) -> tuple[int, int, Opcode, Opcode | None]:
        """An instruction's bits, its size, its opcode, and for VOPD its second opcode."""
        head = data[offset : offset + MAX_INSTRUCTION_BYTES]
        word = int.from_bytes(head, "little")
        for mask, pattern, opcode_mask, opcodes in self._candidates(word & _PREFIX_MASK):
            if (word & mask) == pattern and (opcode := opcodes[word & opcode_mask]):
                size = opcode.form.size(word)
                second = None
                if partner := opcode.form.encoding.partner:
                    second = self._opcodes(partner)[word & partner.opcode.mask]
                    if second is None:
                        break
                    size = max(size, second.form.size(word))
                if size > len(head):
                    raise DecodeError(f"an instruction of {size} bytes is cut off after {len(head)}")
                return word, size, opcode, second
        if len(head) < 4:
            raise DecodeError(f"an instruction of at least 4 bytes is cut off after {len(head)}")
        raise DecodeError(f"{word & 0xFFFFFFFF:#010x} starts no instruction of {self._target.name}")


_decoder = cache(_Decoder)


def instruction_size(target: Target, data: bytes, offset: int = 0) -> int:
    """The size of an instruction, with its literal. Raises DecodeError for an unknown or truncated one."""
    return _decoder(target, None).identify(data, offset)[1]


def decode(target: Target, data: bytes, offset: int = 0, lanes: int | None = None) -> Instruction:
    """Decodes the instruction at an offset. `lanes` is the wave size, which the width of masks follows."""
    word, size, opcode, second = _decoder(target, lanes).identify(data, offset)
    if second and lanes == 64:
        raise DecodeError(f"{opcode.name} is only for wave32")
    word &= (1 << (size * 8)) - 1
    return read(opcode, word, size, second and read(second, word, size, None))


def may_be_prefix(instruction: Instruction) -> bool:
    """Whether an instruction's bytes can start a longer one, as a load of scales starts a scaled product."""
    return instruction.encoding == "VOP3P" and "dst" not in instruction.operands


def read(opcode: Opcode, word: int, size: int, paired: Instruction | None) -> Instruction:
    """The instruction that a word is, given its opcode."""
    name, _, form = opcode
    try:
        operands = {slot.role: operand for slot in form.operands if (operand := slot.read(word & slot.mask))}
    except DecodeError as error:
        raise DecodeError(f"{name} is malformed: {error}") from None
    modifiers = form.read_modifiers(word & form.modifier_mask).copy()
    return Instruction(name, form.encoding.name, size, operands, modifiers, form.encoding.extension, paired)
