"""FLAT, GLOBAL and SCRATCH instructions: memory by address."""

from rocjitsu.ir.values import U32, U64
from rocjitsu.isa.semantics.transfers import Access, define_vector_memory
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


define_vector_memory("flat", by_address)
define_vector_memory("global", by_address)
define_vector_memory("scratch", in_scratch)
