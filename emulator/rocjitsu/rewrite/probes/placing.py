"""Instruments one code object."""

from collections import defaultdict
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.collection import without_garbage_collection
from rocjitsu.code.flow import Block, Exit, Flow
from rocjitsu.code.liveness import Liveness
from rocjitsu.isa.targets import GFX90A, GFX942, GFX950, GFX1100, GFX1201
from rocjitsu.rewrite.patch import Patch
from rocjitsu.rewrite.probes.calling import Caller, Probe
from rocjitsu.rewrite.probes.counting import VARIABLE, Counter
from rocjitsu.rewrite.probes.room import Allowance, NoRoom, Room
from rocjitsu.rewrite.probes.sites import first_legal_sites
from rocjitsu.rewrite.refusal import Refused

TARGETS = (GFX90A, GFX942, GFX950, GFX1100, GFX1201)


class Instrumented(NamedTuple):
    data: bytes
    blocks: dict[str, list[int]]  # the PCs of those that each kernel can reach


@without_garbage_collection()
def instrument_object(code: CodeObject, probe: Probe | None = None) -> Instrumented:
    if code.target not in TARGETS:
        raise Refused(None, None, f"there are no probes for {code.processor}")
    if probe is None and any(symbol.name == VARIABLE for symbol in code.symbols):
        raise Refused(None, None, "it already counts its blocks")
    patch = Patch(flow := Flow(code, whole=True))
    reached = {name: [block for block in flow.reachable(name) if _holds_code(block)] for name in code.kernels}
    if not reached:
        return Instrumented(bytes(code.data), {})
    for name, blocks in reached.items():
        _check(patch, name, blocks)
    users: dict[Block, tuple[str, ...]] = defaultdict(tuple)
    for name, blocks in reached.items():
        for block in blocks:
            users[block] += (name,)
    allowances = {name: Allowance(patch, name, blocks) for name, blocks in reached.items()}
    rooms = {names: Room([allowances[name] for name in names]) for names in set(users.values())}
    _place(patch, probe, users, rooms)
    shares: dict[str, list[Room]] = defaultdict(list)
    for names, room in rooms.items():
        for name in names:
            shares[name].append(room)
    for name, own in shares.items():
        allowances[name].grow(reduce(or_, (room.used for room in own)), max(room.scratch_end for room in own))
    return Instrumented(
        patch.laid_out(), {name: [block.start for block in blocks] for name, blocks in reached.items()}
    )


def _holds_code(block: Block) -> bool:
    return bool(block.steps) or block.exit is Exit.ILLEGAL


def _check(patch: Patch, kernel: str, blocks: list[Block]) -> None:
    patch.check(blocks, kernel)
    if patch.code.kernels[kernel].descriptor.dynamic_vgprs:
        raise Refused(kernel, blocks[0].start, "it allocates its vector registers while it runs")
    for block in blocks:
        if block.exit is Exit.INDIRECT_CALL and not block.callees:
            raise Refused(
                kernel, block.steps[-1].pc, "it calls through a pointer that leads to no function here"
            )
        if "s_setvskip" in block.summary.names:
            raise Refused(kernel, block.start, "this block's s_setvskip would skip the probes too")


def _place(
    patch: Patch, probe: Probe | None, users: dict[Block, tuple[str, ...]], rooms: dict[tuple[str, ...], Room]
) -> None:
    blocks = sorted(users, key=lambda block: block.start)
    maker = Caller(patch, probe) if probe else Counter(patch, [block.start for block in blocks])
    liveness, wants_liveness = cache(lambda: Liveness(patch.flow)), cache(maker.wants_liveness)
    for block, index in first_legal_sites(patch.flow, blocks).items():
        kernel, room = users[block][0], rooms[users[block]]
        if index is None:
            raise Refused(kernel, block.start, "all of this block is in a clause or under register indexing")
        live = -1
        if wants_liveness(room):
            live = (liveness().within(block)[index] if index else liveness().entering(block)).anywhere
        try:
            patch.insert(block.steps[index].pc, maker.code(block.start, room, live & room.touched))
        except NoRoom as error:
            raise Refused(kernel, block.steps[index].pc, str(error)) from None
