"""The hazard check's callbacks. They know nothing of the rules, and only look up what those have said."""

from rocjitsu.checks.common.sites import SITE
from rocjitsu.checks.hazards.runtime.state import (
    BUCKETS,
    HASH_MULTIPLIER,
    LOAD_NUMBER_MASK,
    WAVE_BITS,
    HazardRequest,
    HazardState,
    NativeTransition,
)
from rocjitsu.engine.instrumentation import (
    MAX_LDS_BYTES,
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
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U32, U64, Int, where
from rocjitsu.isa.apertures import LDS_APERTURE
from rocjitsu.isa.traits import Direction, Space


@routine
def start_hazard_check() -> None:
    """Give a new wave state 0, in which nothing is outstanding."""
    with callback_body(fields=0) as frame:
        HazardState(frame.plugin_state).wave(frame.wave_index).state = 0


@routine
def take_transition() -> None:
    """Move the wave to its state after a block, and count any hazards. The field is the block's number."""
    with callback_body(fields=1) as frame:
        state, block = HazardState(frame.plugin_state), frame.field(0)
        wave = state.wave(frame.wave_index)
        before = wave.state
        candidate = Variable(state.buckets.element_at(Pointer, (block * HASH_MULTIPLIER + before) % BUCKETS))
        with forever() as loop:
            with when(candidate.value.is_null(), likely=False):
                frame.ask(HazardRequest.TRANSITION, block)
                candidate.value = wave.transition
                loop.stop_if(~candidate.value.is_null())
            transition = NativeTransition(candidate.value)
            loop.stop_if((transition.block == block) & (transition.state_before == before))
            candidate.value = transition.next
        transition = NativeTransition(candidate.value)
        wave.transition = transition.pointer
        wave.state, wave.lds_loads = transition.state_after, transition.lds_loads
        with when(transition.counter != 0, likely=False):
            count_hazard(frame, HazardRequest.FIRST_COUNT, transition.counter)


@routine
def on_load_to_lds(form: OpForm) -> None:
    """Number a load to the LDS, and tag the dwords that it fills."""
    with callback_body(dry_run_fields(form)) as frame:

        def observe(access: ObservedAccess) -> None:
            if access.address.space is Space.LDS and access.size >= 4:  # A tag is too coarse for less.
                access._replace(dwords=()).pass_to(frame, store_lds_tags)

        state = HazardState(frame.plugin_state)
        state.has_loaded_to_lds = 1
        state.wave(frame.wave_index).lds_loads_issued += 1
        DryRun(form, frame).observe_accesses(observe)


@routine
def on_lds_read(form: OpForm) -> None:
    """Count a hazard if a read meets an outstanding load. An extra field says which of its block's it is."""
    fields = dry_run_fields(form)
    with callback_body(fields + 1) as frame:
        state = HazardState(frame.plugin_state)
        with when(state.has_loaded_to_lds != 0, likely=False):
            transition = NativeTransition(state.wave(frame.wave_index).transition)
            state.own_lds_loads = transition.lds_loads_at_reads.element_at(U32, frame.field(fields))
            tag = Variable(U32(0))

            def observe(access: ObservedAccess) -> None:
                if access.direction is not Direction.WRITE:
                    tag.value = tag.value.max(access.pass_to(frame, find_outstanding_tag))

            DryRun(form, frame).observe_accesses(observe)
            with when(tag.value != 0):
                count_hazard(frame, HazardRequest.FIRST_COUNT, frame.field(SITE), tag.value)


@routine
def store_lds_tags(shape: tuple[int, bool, int]) -> None:
    access = PassedAccess.parameters(shape)
    index = access.frame.wave_index
    tag = (HazardState(access.frame.plugin_state).wave(index).lds_loads_issued << WAVE_BITS) | index
    for lane in set_bits(access.chosen):
        for place in _tags_of(access, lane):
            place.store(tag)
    leave(U32(0))


@routine
def find_outstanding_tag(shape: tuple[int, bool, int]) -> None:
    """Give the tag of an outstanding load to some dword that an access reads, or 0."""
    access = PassedAccess.parameters(shape)
    state = HazardState(access.frame.plugin_state)
    for lane in set_bits(access.chosen):
        for place in _tags_of(access, lane):
            tag = place.load(U32)
            index = tag.field(0, WAVE_BITS)
            loader = state.wave(index)
            outstanding = where(index == access.frame.wave_index, state.own_lds_loads, loader.lds_loads)
            age = (loader.lds_loads_issued - (tag >> WAVE_BITS)) & LOAD_NUMBER_MASK
            with when(age < outstanding, likely=False):
                leave(tag)
    leave(U32(0))


def _tags_of(access: PassedAccess, lane: U32) -> list[Pointer]:
    """The places of the tags for a lane's dwords. Whatever lies beyond the LDS shares its last tag."""
    offset = (access.address(lane) - LDS_APERTURE).to(U32) & ~3
    tags = HazardState(access.frame.plugin_state).lds_tags
    return [tags + (offset + each).min(MAX_LDS_BYTES - 4) for each in range(0, access.shape.size, 4)]


def count_hazard(frame: CallbackFrame, request: HazardRequest, index: U32, detail: Int | int = 0) -> None:
    """Raise a hazard counter. The first time, tell the monitor."""
    counter = HazardState(frame.plugin_state).hazard_counters + index * 8
    with when(counter.load(U64) == 0, likely=False):
        frame.ask(request, index, detail)
    counter.store(counter.load(U64) + 1)
