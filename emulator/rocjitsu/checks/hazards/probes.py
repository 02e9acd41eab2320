"""The native side of the run-time check. It knows nothing of the rules, and only looks up what they said."""

from rocjitsu.checks.sites import MOST_SITES, SITE
from rocjitsu.engine.instrumentation import (
    MAX_LDS_BYTES,
    MAX_WAVES,
    CallbackFrame,
    DryRun,
    ObservedAccess,
    OpForm,
    PassedAccess,
    callback_body,
    dry_run_fields,
    routine,
)
from rocjitsu.ir.control import forever, leave, set_bits, when
from rocjitsu.ir.memory import Area, Field, Pointer, Struct, Variable
from rocjitsu.ir.values import U32, U64, Int, where
from rocjitsu.isa.apertures import LDS_APERTURE
from rocjitsu.isa.semantics.wave import Space
from rocjitsu.isa.traits import Direction

BUCKETS = 4096
MOST_PASSAGES = 1 << 19
UNKNOWN_PASSAGE, FIRST_OF_TALLY = range(2)  # what probes ask
WAVE_BITS = 5  # a mark in the LDS has the wave's number below that of its load
LOAD_MASK = (1 << 32 - WAVE_BITS) - 1
SPREAD = 1021  # a passage is in bucket `(block * SPREAD + state) % BUCKETS`


class Passage(Struct):
    """What the rules made of one block, entered in one state."""

    next = Field(Pointer)  # in its bucket
    block = Field(U32)
    before = Field(U32)
    after = Field(U32)
    tally = Field(U32)  # that counts it if it has hazards, or 0
    lds_loads = Field(U32)  # unfinished at its end
    lds_loads_at_reads = Field(Pointer)  # a dword for each read of the LDS


class WaveNotes(Struct):
    passage = Field(Pointer)  # through the block that it is in, or has just left
    state = Field(U32)
    lds_loads = Field(U32)  # the latest this many are unfinished after that block
    lds_loads_issued = Field(U32)
    padding = Field(U32)


class Notes(Struct):
    buckets = Field(Pointer)
    loads_to_lds = Field(U32)  # whether this dispatch has
    own_lds_loads = Field(U32)  # unfinished at the read that is being examined
    waves = Area(MAX_WAVES * WaveNotes.SIZE)
    marks = Area(MAX_LDS_BYTES)  # for each dword, the last load to it
    tallies = Area(8 * (MOST_SITES + MOST_PASSAGES))  # of reads of the LDS, and then of passages

    def wave(self, index: U32) -> WaveNotes:
        return WaveNotes(self.waves + index * WaveNotes.SIZE)


def _count(frame: CallbackFrame, tally: U32, detail: Int | int = 0) -> None:
    counter = Notes(frame.plugin_state).tallies + tally * 8
    with when(counter.load(U64) == 0, likely=False):
        frame.ask(FIRST_OF_TALLY, tally, detail)
    counter.store(counter.load(U64) + 1)


@routine
def start_wave_for_hazards() -> None:
    with callback_body(fields=0) as frame:
        Notes(frame.plugin_state).wave(frame.wave_index).state = 0


@routine
def enter_block() -> None:
    with callback_body(fields=1) as frame:
        notes, block = Notes(frame.plugin_state), frame.field(0)
        wave = notes.wave(frame.wave_index)
        state = wave.state
        candidate = Variable(notes.buckets.element_at(Pointer, (block * SPREAD + state) % BUCKETS))
        with forever() as loop:
            with when(candidate.value.is_null(), likely=False):
                frame.ask(UNKNOWN_PASSAGE, block)
                candidate.value = wave.passage
                loop.stop_if(~candidate.value.is_null())
            passage = Passage(candidate.value)
            loop.stop_if((passage.block == block) & (passage.before == state))
            candidate.value = passage.next
        passage = Passage(candidate.value)
        wave.passage, wave.state, wave.lds_loads = passage.pointer, passage.after, passage.lds_loads
        with when(passage.tally != 0, likely=False):
            _count(frame, passage.tally)


def _marks(access: PassedAccess, lane: U32) -> list[Pointer]:
    """Those of the dwords that a lane reaches. What lies beyond the LDS shares its last."""
    offset = (access.address(lane) - LDS_APERTURE).to(U32) & ~3
    marks = Notes(access.frame.plugin_state).marks
    return [marks + (offset + each).min(MAX_LDS_BYTES - 4) for each in range(0, access.shape.size, 4)]


@routine
def mark_lanes(shape: tuple[int, bool, int]) -> None:
    access = PassedAccess.parameters(shape)
    index = access.frame.wave_index
    mark = Notes(access.frame.plugin_state).wave(index).lds_loads_issued << WAVE_BITS | index
    for lane in set_bits(access.chosen):
        for place in _marks(access, lane):
            place.store(mark)
    leave(U32(0))


@routine
def mark_load_to_lds(form: OpForm) -> None:
    def see(access: ObservedAccess) -> None:
        if access.address.space is Space.LDS and access.size >= 4:  # a mark is too coarse for less
            access._replace(dwords=()).pass_to(frame, mark_lanes)

    with callback_body(dry_run_fields(form)) as frame:
        notes = Notes(frame.plugin_state)
        notes.loads_to_lds = 1
        notes.wave(frame.wave_index).lds_loads_issued += 1
        DryRun(form, frame).observe_accesses(see)


@routine
def find_unfinished_mark(shape: tuple[int, bool, int]) -> None:
    access = PassedAccess.parameters(shape)
    notes = Notes(access.frame.plugin_state)
    for lane in set_bits(access.chosen):
        for place in _marks(access, lane):
            mark = place.load(U32)
            index = mark.field(0, WAVE_BITS)
            loader = notes.wave(index)
            unfinished = where(index == access.frame.wave_index, notes.own_lds_loads, loader.lds_loads)
            with when((loader.lds_loads_issued - (mark >> WAVE_BITS) & LOAD_MASK) < unfinished, likely=False):
                leave(mark)
    leave(U32(0))


@routine
def check_lds_read(form: OpForm) -> None:
    """Its last field says which of the block's reads it is."""
    with callback_body(dry_run_fields(form) + 1) as frame:
        notes = Notes(frame.plugin_state)
        with when(notes.loads_to_lds != 0, likely=False):
            passage = Passage(notes.wave(frame.wave_index).passage)
            notes.own_lds_loads = passage.lds_loads_at_reads.element_at(
                U32, frame.field(dry_run_fields(form))
            )
            found = Variable(U32(0))

            def see(access: ObservedAccess) -> None:
                if access.direction is not Direction.WRITE:
                    found.value = found.value.max(access.pass_to(frame, find_unfinished_mark))

            DryRun(form, frame).observe_accesses(see)
            with when(found.value != 0):
                _count(frame, frame.field(SITE), found.value)
