"""The native side of the run-time check. It knows nothing of the rules, and only looks up what they said."""

from rocjitsu.checks.onlooker import SITE, Access, Examined, Onlooker, fields_of
from rocjitsu.checks.sites import MOST_SITES
from rocjitsu.checks.traffic import Direction
from rocjitsu.engine.forms import Form
from rocjitsu.engine.native.library import routine
from rocjitsu.engine.state import MAX_LDS_BYTES, MAX_WAVES
from rocjitsu.engine.watching import Probing, probing
from rocjitsu.ir.control import forever, leave, set_bits, when
from rocjitsu.ir.memory import Area, Field, Pointer, Struct, Variable
from rocjitsu.ir.values import U32, U64, Int, where
from rocjitsu.isa.apertures import LDS_APERTURE
from rocjitsu.isa.semantics.wave import Space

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


def _count(probe: Probing, tally: U32, detail: Int | int = 0) -> None:
    counter = Notes(probe.notes).tallies + tally * 8
    with when(counter.load(U64) == 0, likely=False):
        probe.ask(FIRST_OF_TALLY, tally, detail)
    counter.store(counter.load(U64) + 1)


@routine
def start_wave_for_hazards() -> None:
    with probing(fields=0) as probe:
        Notes(probe.notes).wave(probe.state.index).state = 0


@routine
def enter_block() -> None:
    with probing(fields=1) as probe:
        notes, block = Notes(probe.notes), probe.field(0)
        wave = notes.wave(probe.state.index)
        state = wave.state
        candidate = Variable(notes.buckets.element_at(Pointer, (block * SPREAD + state) % BUCKETS))
        with forever() as loop:
            with when(candidate.value.is_null(), likely=False):
                probe.ask(UNKNOWN_PASSAGE, block)
                candidate.value = wave.passage
                loop.stop_if(~candidate.value.is_null())
            passage = Passage(candidate.value)
            loop.stop_if((passage.block == block) & (passage.before == state))
            candidate.value = passage.next
        passage = Passage(candidate.value)
        wave.passage, wave.state, wave.lds_loads = passage.pointer, passage.after, passage.lds_loads
        with when(passage.tally != 0, likely=False):
            _count(probe, passage.tally)


def _marks(access: Examined, lane: U32) -> list[Pointer]:
    """Those of the dwords that a lane reaches. What lies beyond the LDS shares its last."""
    offset = (access.address(lane) - LDS_APERTURE).to(U32) & ~3
    marks = Notes(access.probe.notes).marks
    return [marks + (offset + each).min(MAX_LDS_BYTES - 4) for each in range(0, access.shape.size, 4)]


@routine
def mark_lanes(shape: tuple[int, bool, int]) -> None:
    access = Examined.parameters(shape)
    index = access.probe.state.index
    mark = Notes(access.probe.notes).wave(index).lds_loads_issued << WAVE_BITS | index
    for lane in set_bits(access.chosen):
        for place in _marks(access, lane):
            place.store(mark)
    leave(U32(0))


@routine
def mark_load_to_lds(form: Form) -> None:
    def see(onlooker: Onlooker, access: Access) -> None:
        if access.address.space is Space.LDS and access.size >= 4:  # a mark is too coarse for less
            onlooker.hand_over(access._replace(dwords=()), mark_lanes)

    with probing(fields_of(form)) as probe:
        notes = Notes(probe.notes)
        notes.loads_to_lds = 1
        notes.wave(probe.state.index).lds_loads_issued += 1
        Onlooker(form, probe, see).look()


@routine
def find_unfinished_mark(shape: tuple[int, bool, int]) -> None:
    access = Examined.parameters(shape)
    notes = Notes(access.probe.notes)
    for lane in set_bits(access.chosen):
        for place in _marks(access, lane):
            mark = place.load(U32)
            index = mark.field(0, WAVE_BITS)
            loader = notes.wave(index)
            unfinished = where(index == access.probe.state.index, notes.own_lds_loads, loader.lds_loads)
            with when((loader.lds_loads_issued - (mark >> WAVE_BITS) & LOAD_MASK) < unfinished, likely=False):
                leave(mark)
    leave(U32(0))


@routine
def check_lds_read(form: Form) -> None:
    """Its last field says which of the block's reads it is."""
    with probing(fields_of(form) + 1) as probe:
        notes = Notes(probe.notes)
        with when(notes.loads_to_lds != 0, likely=False):
            passage = Passage(notes.wave(probe.state.index).passage)
            notes.own_lds_loads = passage.lds_loads_at_reads.element_at(U32, probe.field(fields_of(form)))
            found = Variable(U32(0))

            def see(onlooker: Onlooker, access: Access) -> None:
                if access.direction is not Direction.WRITE:
                    found.value = found.value.max(onlooker.hand_over(access, find_unfinished_mark))

            Onlooker(form, probe, see).look()
            with when(found.value != 0):
                _count(probe, probe.field(SITE), found.value)
