"""CDNA4's transposing loads from the LDS: each lane asks the others where its elements are."""

from rocjitsu.isa.instruction import Instruction
from rocjitsu.rewrite.translate.emitter import Emitter
from rocjitsu.rewrite.translate.operands import dwords_of
from rocjitsu.rewrite.translate.rule_set import RuleSet
from rocjitsu.rewrite.translate.rules.shuffles import Pattern, Shuffler, lane_number, pattern_of

rules = RuleSet()

_COLUMNS = 16


def _loaders(row: int, per_lane: int) -> Pattern:
    """The lane that addresses each lane's element of a row."""
    return pattern_of(lambda lane: lane - lane % _COLUMNS + (_COLUMNS * row + lane % _COLUMNS) // per_lane)


@rules.add("ds_read_b64_tr_b16", bits=16)
@rules.add("ds_read_b64_tr_b8", bits=8)
@rules.add("ds_read_b64_tr_b4", bits=4)
def load_column(out: Emitter, instruction: Instruction, bits: int) -> None:
    """What 16 lanes address, taken in order, is a tile with 16 columns. Each of them gets one column."""
    addresses, offset = out.copy(instruction.operands["addr"]), instruction.modifiers.get("offset", 0)
    per_lane, shuffler = 64 // bits, Shuffler(out)
    bit = lane_number(out)
    out.emit("v_and_b32", bit, per_lane - 1, bit)
    out.emit("v_mul_u32_u24", bit, bits, bit)
    byte = out.compute("v_lshrrev_b32", 3, bit)
    out.emit("v_and_b32", bit, 7, bit)
    element = out.vector()
    for row in range(per_lane):
        shuffler.pull(element, addresses, _loaders(row, per_lane))
        out.emit("v_add_nc_u32", element, element, byte)
        out.emit("ds_load_u16" if bits == 16 else "ds_load_u8", element, element, offset=offset)
        if bits < 8:
            out.emit("v_bfe_u32", element, element, bit, bits)
        dword, lowest = divmod(row * bits, 32)
        into = dwords_of(instruction.operands["dst"])[dword]
        out.emit("v_lshl_or_b32", into, element, lowest, into if lowest else 0)
