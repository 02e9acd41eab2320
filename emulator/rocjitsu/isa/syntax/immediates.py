"""Immediate operands: numbers, waits, hardware registers and messages."""

from collections.abc import Callable

from rocjitsu.isa.encodings.bits import Bits
from rocjitsu.isa.features import Target
from rocjitsu.isa.hwreg import HwregField
from rocjitsu.isa.syntax.symbols import symbols
from rocjitsu.isa.waits import WaitFields, wait_fields

_UNUSED_DEPENDENCY_BITS = Bits("6:5")

_DELAYS = (
    "NO_DEP",
    *(f"VALU_DEP_{distance}" for distance in (1, 2, 3, 4)),
    *(f"TRANS32_DEP_{distance}" for distance in (1, 2, 3)),
    "FMA_ACCUM_CYCLE_1",
    *(f"SALU_CYCLE_{cycles}" for cycles in (1, 2, 3)),
)
_SKIPS = ("SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4")
_DELAY_FIELDS = (
    ("instid0", Bits("3:0"), _DELAYS),
    ("instskip", Bits("6:4"), _SKIPS),
    ("instid1", Bits("10:7"), _DELAYS),
)
_VERSION_FLAGS = {0x2000: "UC_VERSION_W64_BIT", 0x4000: "UC_VERSION_W32_BIT", 0x8000: "UC_VERSION_MDP_BIT"}
_INDEXED_OPERANDS = ("SRC0", "SRC1", "SRC2", "DST")


def _counters(fields: WaitFields, value: int, prefix: str = "") -> str:
    """The text of the counters that are waited for, or of all of them if none is."""
    waited = [name for name, bits in fields.items() if (value & bits.mask) != bits.mask]
    return " ".join(f"{prefix}{name}({fields[name].read(value)})" for name in waited or fields)


def _dependencies(target: Target, value: int) -> str:
    if _UNUSED_DEPENDENCY_BITS.read(value):
        return hex(value)
    return _counters(wait_fields(target, "s_wait_alu"), value, prefix="depctr_")


def _delay(target: Target, value: int) -> str:
    parts = []
    for field, bits, names in _DELAY_FIELDS:
        if index := bits.read(value):
            name = names[index] if index < len(names) else f"/* invalid {field.rstrip('01')} value */"
            parts.append(f"{field}({name})")
    return " | ".join(parts) or "0"


def _hardware_register(target: Target, value: int) -> str:
    number, offset, width = HwregField.decode(value)
    name = symbols(target, "hwreg").get(number, number)
    return f"hwreg({name})" if (offset, width) == (0, 32) else f"hwreg({name}, {offset}, {width})"


def _message(target: Target, value: int) -> str:
    has_operation = not target.has_gfx11_insts
    known = value & (0x37F if has_operation else 0xFF)
    if name := symbols(target, "sendmsg").get(known):
        return f"sendmsg({name})"
    if value != known:
        return str(value)
    return (
        f"sendmsg({value & 15}, {(value >> 4) & 7}, {value >> 8})"
        if has_operation
        else f"sendmsg({value}, 0, 0)"
    )


def _version(target: Target, value: int) -> str:
    if value & 0x1F00:
        return hex(value)
    text = symbols(target, "version").get(value & 0xFF, str(value & 0xFF))
    for bit, flag in _VERSION_FLAGS.items():
        if value & bit:
            text = f"({text})|{flag}" if "|" in text else f"{text}|{flag}"
    return text


def _indexed_operands(target: Target, value: int) -> str:
    if value >> len(_INDEXED_OPERANDS):
        return hex(value)
    return f"gpr_idx({','.join(name for bit, name in enumerate(_INDEXED_OPERANDS) if (value >> bit) & 1)})"


IMMEDIATE_STYLES: dict[str, Callable[[Target, int], str]] = {
    "decimal": lambda target, value: str(value),
    "hex": lambda target, value: hex(value),
    "number": lambda target, value: str(value) if value <= 64 else hex(value),
    "optional": lambda target, value: str(value or ""),
    "offset": lambda target, value: hex((value ^ (1 << 23)) - (1 << 23)),
    "waitcnt": lambda target, value: _counters(wait_fields(target, "s_waitcnt"), value),
    "depctr": _dependencies,
    "delay": _delay,
    "hwreg": _hardware_register,
    "sendmsg": _message,
    "version": _version,
    "gpr_idx": _indexed_operands,
}
