"""FLAT, GLOBAL and SCRATCH instructions: memory by address.

See the CDNA4 manual, chapter 10 (Flat Memory Instructions), and the CDNA5 manual, chapter 10 (Global, Scratch
and Flat Address Space Operations).
"""

from collections.abc import Iterator
from functools import partial

from rocjitsu.ir.arrays import Array
from rocjitsu.ir.control import set_bits
from rocjitsu.ir.values import I32, I64, U32, U64
from rocjitsu.ir.vectors import halves
from rocjitsu.isa.instruction import Register
from rocjitsu.isa.semantics import transfers
from rocjitsu.isa.semantics.definitions import effect
from rocjitsu.isa.semantics.flat_scratch import FlatAccess
from rocjitsu.isa.semantics.transfers import Addressing, LaneAccess, Payload, define_vector_memory
from rocjitsu.isa.semantics.wave import Address, Unsupported, Wave
from rocjitsu.isa.traits import Space, Trait, Traits, reads, writes
from rocjitsu.isa.waits import WaitEvent

_HALF_RANGE = 1 << 31


def _scale(wave: Wave, size: int | None) -> int:
    """What a vector offset is multiplied by."""
    if not wave.scales_offset:
        return 1
    if size is None:
        raise Unsupported("with scale_offset")
    return size


def by_address(wave: Wave, size: int | None = None) -> LaneAccess:
    offset = wave.number("offset").to(U64)
    if "base" not in wave.operands:
        return LaneAccess(wave, Address.far(offset, wave.read_dwords("addr")))
    base, scale = wave.read("base", U64) + offset, _scale(wave, size)
    if not wave.target.has_flat_gvs_mode:
        return LaneAccess(wave, Address(Space.GLOBAL, base, wave.read("addr", U32)))
    # Here the register is signed. Counted from a lower base, the offsets near zero share their high half.
    if scale == 1:
        return LaneAccess(
            wave, Address(Space.GLOBAL, base - _HALF_RANGE, wave.read("addr", U32) ^ _HALF_RANGE)
        )
    scaled = wave.read("addr", I32).to(I64) * scale + _HALF_RANGE
    return LaneAccess(wave, Address.far(base - _HALF_RANGE, halves(scaled)))


def by_flat_address(wave: Wave, size: int) -> LaneAccess:
    access = by_address(wave, size)
    return FlatAccess(wave, access.address) if wave.target.has_globally_addressable_scratch else access


def in_scratch(wave: Wave, size: int | None = None) -> LaneAccess:
    place = wave.number("offset").view(U32)
    if "base" in wave.operands:
        place += wave.read("base", U32)
    if "addr" in wave.operands:
        offsets, scale = wave.read("addr", U32), _scale(wave, size)
        place += offsets if scale == 1 else offsets * scale
    return LaneAccess(wave, Address(Space.SCRATCH, U64(0), place))


def by_lane(wave: Wave) -> LaneAccess:
    base = wave.read("base", U64) if "base" in wave.operands else U64(0)
    return LaneAccess(wave, Address(Space.GLOBAL, base + wave.number("offset").to(U64), wave.lane * 4))


def _block(wave: Wave, addressing: Addressing) -> Iterator[tuple[U32, LaneAccess]]:
    """The registers of a block that M0 selects, each with its dword of memory."""
    start = addressing(wave).address
    for register in set_bits(wave.get(Register.M0, U32)):
        if start.space is Space.SCRATCH:
            yield register, LaneAccess(wave, start._replace(low=start.low + register * 4))
        else:
            yield register, LaneAccess(wave, start._replace(base=start.base + register.to(U64) * 4))


def load_block(wave: Wave, addressing: Addressing) -> None:
    registers = Array.of(wave.read_dwords("dst"), wave.lanes)
    for register, access in _block(wave, addressing):
        (registers[register],) = access.load(4)
    wave.write_dwords("dst", registers.values())


def store_block(wave: Wave, addressing: Addressing) -> None:
    registers = Array.of(wave.read_dwords("data"), wave.lanes)
    for register, access in _block(wave, addressing):
        access.store(4, [registers[register]])


for _prefix, _space, _addressing in (
    ("global", Space.GLOBAL, by_address),
    ("scratch", Space.SCRATCH, in_scratch),
):
    _define = partial(effect, numbers=("offset",), addressing=_addressing)
    _define(f"{_prefix}_load_block", traits=Traits(Trait.READS_M0 | Trait.PARTIAL_WRITE, (reads(_space),)))(
        load_block
    )
    _define(f"{_prefix}_store_block", traits=Traits(Trait.READS_M0, (writes(_space),)))(store_block)


def _in_lds(wave: Wave, role: str) -> LaneAccess:
    return LaneAccess(
        wave, Address(Space.LDS, U64(0), wave.read(role, U32) + wave.number("offset").view(U32))
    )


def copy_to_lds(wave: Wave, size: int) -> None:
    """Copy from memory to the LDS, at the address in what the encoding calls the destination."""
    _in_lds(wave, "dst").store(size, by_address(wave, size).load(size))


def copy_from_lds(wave: Wave, size: int) -> None:
    by_address(wave, size).store(size, _in_lds(wave, "data").load(size))


for _size in (1, 4, 8, 16):
    _define = partial(effect, numbers=("offset",), size=_size)
    _inward = (reads(Space.GLOBAL, _size), writes(Space.LDS, _size))
    _outward = (writes(Space.GLOBAL, _size), reads(Space.LDS, _size))
    _traits = Traits(Trait.LDS_ADDRESS_IN_DST, _inward, event=WaitEvent.ASYNC)
    _define(f"global_load_async_to_lds_b{8 * _size}", traits=_traits)(copy_to_lds)
    _traits = Traits(accesses=_outward, event=WaitEvent.ASYNC)
    _define(f"global_store_async_from_lds_b{8 * _size}", traits=_traits)(copy_from_lds)

_by_lane = partial(effect, numbers=("offset",), addressing=by_lane, payload=Payload(4))
_by_lane("global_load_addtid_b32", traits=Payload(4).loaded_from(Space.GLOBAL))(transfers.load)
_by_lane("global_store_addtid_b32", traits=Payload(4).stored_to(Space.GLOBAL))(transfers.store)
define_vector_memory("flat", Space.GLOBAL, by_flat_address)
define_vector_memory("global", Space.GLOBAL, by_address)
define_vector_memory("scratch", Space.SCRATCH, in_scratch)
