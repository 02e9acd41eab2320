"""FLAT, GLOBAL and SCRATCH instructions: memory by address."""

from collections.abc import Iterator

from rocjitsu.ir.arrays import Array
from rocjitsu.ir.control import set_bits
from rocjitsu.ir.values import U32, U64
from rocjitsu.isa.instruction import Register
from rocjitsu.isa.semantics import transfers
from rocjitsu.isa.semantics.definitions import effect
from rocjitsu.isa.semantics.transfers import Access, Addressing, Transfer, define_vector_memory
from rocjitsu.isa.semantics.wave import Address, Space, Wave


def by_address(wave: Wave) -> Access:
    offset = wave.number("offset").to(U64)
    if "base" in wave.operands:
        return Access(wave, Address(Space.GLOBAL, wave.read("base", U64) + offset, wave.read("addr", U32)))
    return Access(wave, Address(Space.GLOBAL, offset, *wave.read_dwords("addr")))


def in_scratch(wave: Wave) -> Access:
    place = wave.number("offset").view(U32)
    for role in ("base", "addr"):
        if role in wave.operands:
            place += wave.read(role, U32)
    return Access(wave, Address(Space.SCRATCH, U64(0), place))


def by_lane(wave: Wave) -> Access:
    base = wave.read("base", U64) if "base" in wave.operands else U64(0)
    return Access(wave, Address(Space.GLOBAL, base + wave.number("offset").to(U64), wave.lane * 4))


def _block(wave: Wave, addressing: Addressing) -> Iterator[tuple[U32, Access]]:
    """The registers of a block that M0 selects, each with its dword of memory."""
    start = addressing(wave).address
    for register in set_bits(wave.get(Register.M0, U32)):
        if start.space is Space.SCRATCH:
            yield register, Access(wave, start._replace(low=start.low + register * 4))
        else:
            yield register, Access(wave, start._replace(base=start.base + register.to(U64) * 4))


@effect("global_load_block", numbers=("offset",), addressing=by_address)
@effect("scratch_load_block", numbers=("offset",), addressing=in_scratch)
def load_block(wave: Wave, addressing: Addressing) -> None:
    registers = Array.of(wave.read_dwords("dst"), wave.lanes)
    for register, access in _block(wave, addressing):
        (registers[register],) = access.load(4)
    wave.write_dwords("dst", registers.values())


@effect("global_store_block", numbers=("offset",), addressing=by_address)
@effect("scratch_store_block", numbers=("offset",), addressing=in_scratch)
def store_block(wave: Wave, addressing: Addressing) -> None:
    registers = Array.of(wave.read_dwords("data"), wave.lanes)
    for register, access in _block(wave, addressing):
        access.store(4, [registers[register]])


effect("global_load_addtid_b32", numbers=("offset",), addressing=by_lane, transfer=Transfer(4))(
    transfers.load
)
effect("global_store_addtid_b32", numbers=("offset",), addressing=by_lane, transfer=Transfer(4))(
    transfers.store
)
define_vector_memory("flat", by_address)
define_vector_memory("global", by_address)
define_vector_memory("scratch", in_scratch)
