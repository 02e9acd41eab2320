"""Where branches lead."""

from enum import Enum, auto

from rocjitsu.isa.instruction import Instruction, Kind
from rocjitsu.isa.selectors import INLINE_INTEGERS


class Transfer(Enum):
    """How an instruction moves the PC."""

    BRANCH = auto()  # by a distance, on a condition
    JUMP = auto()  # by a distance
    CALL = auto()  # by a distance
    JUMP_TO_REGISTER = auto()
    CALL_TO_REGISTER = auto()
    END = auto()
    OBSCURE = auto()  # through a stack of forks, or out of a trap handler


_CONDITIONS = "scc0 scc1 vccz vccnz execz execnz cdbgsys cdbguser cdbgsys_or_user cdbgsys_and_user"
_NAMES = {
    Transfer.BRANCH: " ".join(f"s_cbranch_{condition}" for condition in _CONDITIONS.split()),
    Transfer.JUMP: "s_branch s_add_pc_i64",
    Transfer.CALL: "s_call_b64 s_call_i64",
    Transfer.JUMP_TO_REGISTER: "s_setpc_b64 s_set_pc_i64",
    Transfer.CALL_TO_REGISTER: "s_swappc_b64 s_swap_pc_i64",
    Transfer.END: "s_endpgm s_endpgm_saved s_endpgm_ordered_ps_done s_code_end",
    Transfer.OBSCURE: "s_cbranch_i_fork s_cbranch_g_fork s_cbranch_join s_subvector_loop_begin"
    " s_subvector_loop_end s_rfe_b64 s_rfe_i64 s_rfe_restore_b64",
}
TRANSFERS = {name: transfer for transfer, names in _NAMES.items() for name in names.split()}
READS_PC = ("s_getpc_b64", "s_get_pc_i64")


def branch_distance(instruction: Instruction) -> int | None:
    """The bytes from the start of a branch or call to its target, if the instruction itself holds that."""
    transfer, operands = TRANSFERS.get(instruction.name), instruction.operands
    if transfer is None or transfer is Transfer.END:
        return None
    if "imm" in operands:
        return instruction.size + 4 * signed(operands["imm"].value, 16)
    if transfer is Transfer.JUMP:
        kind, value = operands["src0"][:2]
        if kind in (Kind.LITERAL, Kind.LITERAL64):
            return instruction.size + signed(value, 32 if kind is Kind.LITERAL else 64)
        if kind is Kind.INLINE and value in INLINE_INTEGERS:
            return instruction.size + INLINE_INTEGERS[value]
    return None


def signed(value: int, bits: int) -> int:
    sign = 1 << bits - 1
    return (value & 2 * sign - 1 ^ sign) - sign
