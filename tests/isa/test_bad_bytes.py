"""Whatever the bytes, the decoder gives an instruction that holds together, or a DecodeError."""

from random import Random

import pytest

from rocjitsu.isa.decode import decode, instruction_size
from rocjitsu.isa.encode import encode
from rocjitsu.isa.encodings import encodings
from rocjitsu.isa.instruction import DecodeError
from rocjitsu.isa.printer import assembly
from rocjitsu.isa.targets import GFX942, GFX1100, TARGETS

WORDS_OF_EACH_ENCODING = 300


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_random_bytes(target):
    random = Random(target.name)
    decoded = 0
    for encoding in encodings(target) * WORDS_OF_EACH_ENCODING:
        word = random.getrandbits(160) & random.choice([-1, random.getrandbits(160)])
        data = ((word & ~encoding.pattern_mask) | encoding.pattern).to_bytes(20, "little")
        try:
            instruction = decode(target, data)
        except DecodeError:
            continue
        decoded += 1
        assert assembly(target, instruction).startswith(instruction.name)
        assert decode(target, data[: instruction.size]) == instruction
        assert decode(target, encode(target, instruction))[3:] == instruction[3:]
        with pytest.raises(DecodeError, match="cut off"):
            instruction_size(target, data[: instruction.size - 1])
    assert decoded > 1000


@pytest.mark.parametrize(
    ("target", "dwords", "cause"),
    [
        (GFX942, [], "cut off after 0"),
        (GFX942, [0xFFFFFFFF], "0xffffffff starts no instruction of gfx942"),
        (GFX942, [0x7E0002FF], "of 8 bytes is cut off after 4"),
        (GFX942, [0x7E0002D1], "v_mov_b32 is malformed: operand selector 209 is reserved"),
        (GFX942, [0xBE800101], "s_mov_b64 is malformed: no 2 scalar registers start at selector 1"),
        (GFX942, [0x7E0071FF], "v_mov_b64 is malformed: no 2 vector registers start at v255"),
        (GFX942, [0xD1010000, 0xFF, 0], "v_add_f32 is malformed: its src0 cannot be selector 255"),
        (GFX1100, [0xC83E0000, 0], "starts no instruction of gfx1100"),
    ],
)
def test_errors_name_the_cause(target, dwords, cause):
    with pytest.raises(DecodeError, match=cause):
        decode(target, b"".join(dword.to_bytes(4, "little") for dword in dwords))
