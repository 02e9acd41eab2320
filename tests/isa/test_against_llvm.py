"""Every opcode of every target, held to LLVM's disassembler and assembler."""

import subprocess
import sys
from itertools import product

import pytest

from isa.samples import MODE_NAMES, MODES, samples
from rocjitsu.isa import selectors
from rocjitsu.isa.decode import decode, instruction_size
from rocjitsu.isa.encode import encode
from rocjitsu.isa.field_values import OP_SEL_BITS
from rocjitsu.isa.instruction import DecodeError
from rocjitsu.isa.opcodes import opcodes
from rocjitsu.isa.printer import assembly
from rocjitsu.isa.targets import TARGETS
from support.running import CHECKOUT
from tools.llvm import llvm
from tools.probing.listing import Listing

SAMPLES_OF_EACH = 3
VARIANTS = [
    ("_e32", ""),
    ("_e64", ""),
    ("_sdwa", ""),
    *product(("_dpp", "_e64_dpp"), ("row_newbcast:1", "row_share:1", "dpp8:[7,6,5,4,3,2,1,0]")),
]
every_mode = pytest.mark.parametrize(("target", "lanes"), MODES, ids=MODE_NAMES)


def in_scope(target, lanes):
    return [opcode for opcode in opcodes(target, lanes) if opcode.form.encoding.operands]


@every_mode
def test_every_opcode_decodes_prints_and_encodes(target, lanes):
    wrong = []
    for opcode in in_scope(target, lanes):
        for data, text in samples(target, lanes, opcode, SAMPLES_OF_EACH):
            instruction = decode(target, data, lanes=lanes)
            assert instruction.size == instruction_size(target, data) == len(data), text
            assert opcode.name in (instruction.name, instruction.paired and instruction.paired.name)
            assert decode(target, encode(target, instruction, lanes), lanes=lanes) == instruction, text
            if (ours := assembly(target, instruction)) != text:
                wrong.append((data.hex(), ours, text))
    assert wrong == []


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_encoding_gives_the_bytes_that_the_assembler_does(target):
    plain = [samples(target, target.lanes, opcode, 1)[0] for opcode in in_scope(target, target.lanes)]
    tool = llvm(target.name, target.lanes)
    texts = [tool.disassemble(sample.data)[0] for sample in plain]
    # It refuses some of what can be decoded, such as too many scalar sources.
    assembled = {text: data for text, data in zip(texts, tool.assemble(texts), strict=True) if data}
    assert len(assembled) > 0.85 * len(texts)
    ours = {text: encode(target, decode(target, data)) for text, data in assembled.items()}
    assert [text for text in assembled if ours[text] != assembled[text]] == []


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_every_variant_that_assembles_is_known(target):
    """The generator finds a variant only if it guesses the bits that LLVM insists on. This shows a miss."""
    lines = []
    for opcode in in_scope(target, target.lanes):
        if opcode.encoding.startswith(("VOP1", "VOP2", "VOPC", "VOP3")) and not opcode.extension:
            operands = ", ".join(Listing.parse(plainest_text(target, opcode)).operands)
            lines += [f"{opcode.name}{suffix} {operands} {control}" for suffix, control in VARIANTS]
    assembled = zip(lines, llvm(target.name, target.lanes).assemble(lines), strict=True)
    variants = {line: data for line, data in assembled if data}
    assert len(variants) > 1000
    assert [line for line, data in variants.items() if not decodes_whole(target, data)] == []


def plainest_text(target, opcode):
    form = opcode.form
    word = form.encoding.pattern | form.encoding.opcode.place(opcode.number) | form.fill
    for slot in form.operands:
        word |= slot.field.place(selectors.FIRST_VGPR + 8)  # or s8, in a field with no room for that
    return assembly(target, decode(target, word.to_bytes(24, "little")))


def decodes_whole(target, data):
    try:
        return decode(target, data).size == len(data)
    except DecodeError:
        return False


@every_mode
def test_every_half_of_a_register_reaches_op_sel(target, lanes):
    for opcode in in_scope(target, lanes):
        used = sum(slot.used for slot in opcode.form.modifiers if slot.name == "op_sel")
        assert all(
            (used >> OP_SEL_BITS[slot.role]) & 1 for slot in opcode.operands if "half" in slot.flags
        ), opcode


def test_the_tables_are_up_to_date():
    command = [sys.executable, "-m", "tools.generate_tables", "--check"]
    result = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
