"""The names of registers."""

from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Kind, Operand, Register, Special

_PAIRS: dict[int, str] = {Register.VCC: "vcc", Register.EXEC: "exec"}
_PAIRS_WITH_FLAT_SCRATCH = _PAIRS | {Register.FLAT_SCRATCH: "flat_scratch", Register.XNACK_MASK: "xnack_mask"}
_SINGLES: dict[int, str] = {Register.M0: "m0", Register.NULL: "null"}


def _numbered(prefix: str, first: int, dwords: int) -> str:
    return f"{prefix}{first}" if dwords == 1 else f"{prefix}[{first}:{first + dwords - 1}]"


def register_text(target: Target, operand: Operand) -> str:
    kind, number, dwords = operand[:3]
    if kind is Kind.SPECIAL:
        return f"src_{Special(number).name.lower()}"
    if kind is not Kind.SGPR:
        return _numbered("a" if kind is Kind.AGPR else "v", number, dwords)
    pairs = _PAIRS_WITH_FLAT_SCRATCH if target.has_flat_scratch_operands else _PAIRS
    if pair := pairs.get(number & ~1):
        return pair if dwords > 1 else f"{pair}_{'hi' if number & 1 else 'lo'}"
    if number in _SINGLES:
        return _SINGLES[number]
    if number >= Register.TTMP0:
        return _numbered("ttmp", number - Register.TTMP0, dwords)
    return _numbered("s", number, dwords)
