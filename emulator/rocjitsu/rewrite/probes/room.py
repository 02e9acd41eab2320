"""The registers and scratch that probes may have, and the growth of kernels to hold them."""

import struct
from collections.abc import Sequence
from functools import reduce
from operator import and_, or_

from rocjitsu.code.flow import Block
from rocjitsu.isa.effects import AGPRS, FIRST_BIT, SGPRS, VGPRS, registers
from rocjitsu.isa.features import Generation
from rocjitsu.isa.instruction import Kind
from rocjitsu.isa.targets import GFX90A
from rocjitsu.rewrite.elf.parts import round_up
from rocjitsu.rewrite.patch import Patch

_LARGEST_WORKGROUP = 1024
_NAMEABLE_VGPRS = 256
_CDNA_SGPRS, _CDNA_RESERVED_SGPRS = 102, 6  # VCC, FLAT_SCRATCH and XNACK_MASK lie above the others
_SCRATCH_ALIGNMENT = 16
_DWORDS = struct.Struct("<16I")
_SCRATCH_SIZE, _RSRC3, _RSRC1, _RSRC2 = 1, 11, 12, 13  # dwords of a descriptor
_WGP_MODE = 1 << 29
_INDEXING_SGPRS = {f"s_movrel{form}" for form in ("s_b32", "s_b64", "d_b32", "d_b64", "sd_2_b32")}
_EVEN = int("01" * (_NAMEABLE_VGPRS // 2), 2)


def _count(chosen: int, kind: Kind) -> int:
    """How many registers of a kind a wave needs to have all of some."""
    file = {Kind.SGPR: SGPRS, Kind.AGPR: AGPRS, Kind.VGPR: VGPRS}[kind]
    return max((chosen & file).bit_length() - FIRST_BIT[kind], 0)


class Allowance:
    """What one kernel has, and the most that it could have and still launch its largest workgroup."""

    def __init__(self, patch: Patch, name: str, blocks: Sequence[Block]) -> None:
        self._patch, self._name, self._target = patch, name, patch.target
        self._descriptor = descriptor = patch.code.kernels[name].descriptor
        self._words = list(_DWORDS.unpack(patch.descriptors[name]))
        self._metadata = patch.metadata_of(name)
        self._is_cdna = self._target.generation is Generation.GFX9
        self.lanes = descriptor.lanes(self._target)
        self._vgprs = descriptor.vgprs(self._target)
        self._named_vgprs = min(descriptor.accum_offset, self._vgprs) if self._is_cdna else self._vgprs
        self.touched = self._touched(blocks)
        self._agprs = _count(self.touched, Kind.AGPR)
        vgprs = max(min(self._most_vgprs() - round_up(self._agprs, 4), _NAMEABLE_VGPRS), self._named_vgprs)
        sgprs = registers(Kind.SGPR, 0, _CDNA_SGPRS) if self._is_cdna else SGPRS
        self.usable = sgprs | registers(Kind.VGPR, 0, min(vgprs, _NAMEABLE_VGPRS))
        # A stack of unknown depth starts where the fixed part ends, and gfx90a's scratch takes setting up.
        has_scratch = not descriptor.dynamic_stack and self._target != GFX90A
        self.scratch_start = round_up(descriptor.scratch_bytes, _SCRATCH_ALIGNMENT) if has_scratch else None

    def grow(self, used: int, scratch_end: int) -> None:
        words = self._words
        named = max(self._named_vgprs, _count(used, Kind.VGPR))
        if named > self._named_vgprs:
            total = round_up(named, 4) + self._agprs if self._agprs else named
            unit = self._vgprs // self._descriptor.vgpr_blocks
            words[_RSRC1] = words[_RSRC1] & ~63 | (max(total, self._vgprs) - 1) // unit
            words[_RSRC3] = words[_RSRC3] & ~63 | (named - 1) // 4 if self._is_cdna else words[_RSRC3]
            self._raise(".vgpr_count", total)
        self._raise(".vgpr_count", _count(used, Kind.VGPR))
        sgprs = _count(used, Kind.SGPR) + (_CDNA_RESERVED_SGPRS if self._is_cdna else 0)
        if self._is_cdna and sgprs > self._descriptor.sgprs(self._target):
            words[_RSRC1] = words[_RSRC1] & ~(15 << 6) | (sgprs - 1) // 8 << 6
        self._raise(".sgpr_count", sgprs)
        if scratch_end:
            words[_SCRATCH_SIZE] = max(words[_SCRATCH_SIZE], scratch_end)
            words[_RSRC2] |= 1
            self._raise(".private_segment_fixed_size", scratch_end)
        self._patch.descriptors[self._name] = _DWORDS.pack(*words)

    def _stated(self, key: str, otherwise: int) -> int:
        value = self._metadata.get(key)
        return value if isinstance(value, int) and value > 0 else otherwise

    def _raise(self, key: str, value: int) -> None:
        self._metadata[key] = max(self._stated(key, 0), value)

    def _touched(self, blocks: Sequence[Block]) -> int:
        touched = 0
        for reads, writes, inexact, names in (block.summary for block in blocks):
            touched |= reads | writes
            if inexact:
                touched |= registers(Kind.VGPR, 0, self._named_vgprs)
                touched |= registers(Kind.AGPR, 0, self._vgprs - self._named_vgprs) & AGPRS
            if names & _INDEXING_SGPRS:
                touched |= SGPRS & registers(Kind.SGPR, 0, min(self._stated(".sgpr_count", 128), 128))
        return touched

    def _most_vgprs(self) -> int:
        if self._is_cdna:
            file, unit, simds = 512, 8, 4
        else:  # a generic object must also fit the smaller GPUs of its family
            file, unit = (1536, 24) if self._patch.code.processor == self._target.name else (1024, 16)
            file, unit = file * 32 // self.lanes, unit * 32 // self.lanes
            simds = 4 if self._words[_RSRC1] & _WGP_MODE else 2
        waves = -(-self._stated(".max_flat_workgroup_size", _LARGEST_WORKGROUP) // (self.lanes * simds))
        return file // waves // unit * unit


class Room:
    """What the probes have in code that some kernels share, and what they have used of it."""

    def __init__(self, allowances: Sequence[Allowance]) -> None:
        self.lanes = allowances[0].lanes
        self.touched = reduce(or_, (each.touched for each in allowances))
        self.usable = reduce(and_, (each.usable for each in allowances))
        starts = [each.scratch_start for each in allowances if each.scratch_start is not None]
        self.scratch_start = max(starts) if len(starts) == len(allowances) else None
        self.used = self.scratch_end = 0


class NoRoom(Exception):
    """A probe cannot have what it needs. The message says what that is."""


def take(kind: Kind, count: int, *pools: int) -> int | None:
    """The lowest register that starts an aligned run, in the first pool that has one."""
    for pool in pools:
        free = (pool & {Kind.SGPR: SGPRS, Kind.VGPR: VGPRS}[kind]) >> FIRST_BIT[kind]
        if count == 2:
            free &= free >> 1 & _EVEN
        if free:
            return (free & -free).bit_length() - 1
    return None
