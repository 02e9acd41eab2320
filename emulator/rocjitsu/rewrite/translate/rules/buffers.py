"""Buffer accesses. The program builds resources for the source, so each is converted where it is used."""

from rocjitsu.isa.field_values import OobSelect
from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.rewrite.translate.emitter import Emitter
from rocjitsu.rewrite.translate.operands import NULL, constant, dwords_of, part, with_operands
from rocjitsu.rewrite.translate.rule_set import RuleSet, spelled
from rocjitsu.rewrite.translate.rules.memory import access, load_to_lds

rules = RuleSet()

_DATA_FORMAT = 15 << 15  # in GFX9's last dword; without one there is no buffer
_ADDS_LANE = 23
_SWIZZLED = 31  # in its second dword
_STRIDE = 0x3FFF << 16
# GFX12's last dword: the components in order, 32-bit floats, and which bound to check.
_UNTYPED = 0xFAC | (22 << 12)
_CHECK_INDEX = _UNTYPED | (OobSelect.INDEX << 28)
_CHECK_OFFSET = _UNTYPED | (OobSelect.OFFSET << 28)

rules.refuse(
    "converts data by a buffer format, and the target numbers those differently",
    *spelled(
        "{}_{}_format_{}", "buffer tbuffer", "load store", "x xy xyz xyzw d16_x d16_xy d16_xyz d16_xyzw"
    ),
    *spelled("buffer_{}_format_d16_hi_x", "load store"),
)


def _convert(out: Emitter, resource: Operand, indexed: bool) -> Operand:
    """New SGPRs with GFX12's form of a GFX9 buffer resource."""
    converted = out.scalar(4)
    _, high, records, settings = dwords_of(resource)
    *_, limit, check = dwords_of(converted)
    with out.temporaries(), out.keeping_scc():
        # Resources that interleave lanes are known only now, and have no equivalent.
        out.emit("s_lshl_b32", check, settings, _SWIZZLED - _ADDS_LANE)
        out.emit("s_or_b32", check, check, high)
        out.emit("s_bitcmp1_b32", check, _SWIZZLED)
        out.trap_if_scc()
        out.emit("s_mov_b64", part(converted, 0, 2), part(resource, 0, 2))
        out.emit("s_bitset0_b32", part(converted, 1), _SWIZZLED - 1)  # a cache hint here, but not there
        out.emit("s_and_b32", check, settings, _DATA_FORMAT)
        out.emit("s_cselect_b32", limit, records, 0)
        if indexed:
            out.emit("s_and_b32", NULL, high, _STRIDE)
            out.emit("s_mov_b32", check, _CHECK_OFFSET)
            out.emit("s_cselect_b32", check, _CHECK_INDEX, check)
        else:
            out.emit("s_mov_b32", check, _CHECK_OFFSET)
    return converted


@rules.add_for_encodings("MUBUF")
def access_buffer(out: Emitter, instruction: Instruction) -> None:
    """Re-encode a buffer access, with a converted copy of its resource."""
    operands, name = instruction.operands, instruction.name
    if instruction.modifiers.get("lds"):
        load_to_lds(out, instruction, name)
        return
    resource = _convert(out, operands["base"], "idxen" in instruction.modifiers)
    offset = operands["soffset"]
    if offset == constant(0):
        offset = NULL
    elif offset.kind is not Kind.SGPR:  # GFX12 has no room for a constant
        offset = out.scalar()
        out.emit("s_mov_b32", offset, operands["soffset"])
    access(out, with_operands(instruction, base=resource, soffset=offset))
