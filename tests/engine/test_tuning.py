"""An access that is tuned to a pattern moves the same bytes as NumPy, whether or not its lanes keep to it.

That holds for its tuned handler, and in a trace.
"""

import random
import re
from typing import NamedTuple

import numpy as np
import pytest

from rocjitsu.engine.accesses.patterns import LONGEST_STEP, Pattern
from rocjitsu.engine.accesses.run_copies import load_runs
from rocjitsu.engine.accesses.runs import Bounds, Runs
from rocjitsu.engine.jit import outlines
from rocjitsu.engine.jit.promotion import Promoter
from rocjitsu.engine.native.host import AVX2
from rocjitsu.engine.native.library import RoutineLibrary
from rocjitsu.ir.control import parameter
from rocjitsu.ir.function import IrFunction
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import I64, U32, U64
from rocjitsu.isa.semantics.wave import Address
from rocjitsu.isa.targets import GFX942, GFX1201, GFX1250
from rocjitsu.isa.traits import Space
from support.bench import Bench, Faulted, finish
from support.cases import IS_THOROUGH

TABLE_BYTES, MEMORY_BYTES = 1 << 19, 1 << 15
IMMEDIATE = 48
TRAINING_ROUNDS = 6000
SUFFIXES = {1: ("u8", "b8"), 2: ("u16", "b16"), 4: ("b32", "b32"), 8: ("b64", "b64"), 16: ("b128", "b128")}
SUFFIXES[12] = ("b96", "b96")
CDNA_SUFFIXES = {1: ("ubyte", "byte"), 2: ("ushort", "short"), 4: ("dword",) * 2}
CDNA_SUFFIXES |= {4 * dwords: (f"dwordx{dwords}",) * 2 for dwords in (2, 3, 4)}
WAYS = {
    "lds": ("ds", ""),
    "near": ("global", ", s[8:9]"),
    "far": ("global", ", off"),
    "buffer": ("buffer", ", s[8:11], s21 offen"),
}


class Subject(NamedTuple):
    way: str  # of addressing
    size: int
    storing: bool
    pattern: Pattern
    target: object = GFX942
    host: object = None

    @property
    def lanes(self):
        return self.target.lanes

    @property
    def instruction(self):
        data, address = f"v[8:{8 + (self.size - 1) // 4}]", "v[2:3]" if self.way == "far" else "v1"
        operands = (address, data) if self.storing and self.way != "buffer" else (data, address)
        family, rest = WAYS[self.way]
        is_cdna = self.target == GFX942
        verb = ("read", "write") if is_cdna and family == "ds" else ("load", "store")
        suffixes = CDNA_SUFFIXES if is_cdna and family != "ds" else SUFFIXES
        name = f"{family}_{verb[self.storing]}_{suffixes[self.size][self.storing]}"
        return f"{name} {', '.join(operands)}{rest} offset:{IMMEDIATE}"


def over_all_memory(label, instructions, lanes):
    return f"""
        v_lshlrev_b32 v4, 2, v0
    {label}:
        {instructions}
        v_lshl_add_u32 v4, {lanes}, 2, v4
        v_readfirstlane_b32 s22, v4
        s_cmp_lt_u32 s22, {MEMORY_BYTES}
        s_cbranch_scc1 {label}
    """


def kernel_of(subject):
    """Each round takes its EXEC, addresses and data from a row of a table, and leaves its data there."""
    lanes, is_lds = subject.lanes, subject.way == "lds"
    fill_lds = over_all_memory("fill", "global_load_dword v5, v4, s[8:9] \n ds_write_b32 v4, v5", lanes)
    save_lds = over_all_memory("save", "ds_read_b32 v5, v4 \n global_store_dword v4, v5, s[8:9]", lanes)
    places = {n: f"s[12:13] offset:{4 * lanes * row}" for row, n in enumerate((1, 2, 3, 8, 9, 10, 11))}
    loads = "\n".join(f"global_load_dword v{n}, v4, {place}" for n, place in places.items())
    stores = "\n".join(f"global_store_dword v4, v{n}, {places[n]}" for n in range(8, 12))
    return f"""
        s_load_dwordx8 s[8:15], s[0:1], 0
        s_load_dwordx2 s[16:17], s[0:1], 32
        s_mov_b32 s21, 0
        {fill_lds if is_lds else ""}
        v_lshlrev_b32 v4, 2, v0
    round:
        {loads}
        s_load_dwordx2 s[18:19], s[12:13], {4 * lanes * 7}
        s_mov_b64 exec, s[18:19]
        s_branch access
    access:
        s_add_u32 s23, s23, 1
        {subject.instruction}
        s_branch done
    done:
        s_mov_b64 exec, -1
        {stores}
        s_add_u32 s12, s12, s16
        s_addc_u32 s13, s13, 0
        s_sub_u32 s14, s14, 1
        s_cmp_lg_u32 s14, 0
        s_cbranch_scc1 round
        {save_lds if is_lds else ""}
        s_endpgm
    """


class Rig:
    """A kernel whose access has been tuned to the subject's pattern."""

    def __init__(self, subject, seed, lanes=-1, has_strays=False):
        """It is trained with these `lanes` active. With `has_strays`, the others' addresses are random."""
        self.subject, self.random = subject, np.random.default_rng(seed)
        self.bench = Bench(subject.target, promote_after=3000, host=subject.host)
        # One region holds both, so that it does not matter which accesses share a TLB entry.
        region = self.random.integers(0, 256, TABLE_BYTES + MEMORY_BYTES, np.uint8)
        self._table_memory, self.memory = region[:TABLE_BYTES].view(np.uint32), region[TABLE_BYTES:]
        self.start = self.bench.place(region) + TABLE_BYTES
        self.kernel = self.bench.load(kernel_of(subject))
        self.lanes, self.has_strays = lanes, has_strays
        self.train(subject.pattern)

    def round(self, offsets, lanes):
        is_active = np.array([(lanes >> lane) & 1 for lane in range(self.subject.lanes)], bool)
        strays = self.random.integers(0, 2**31, len(offsets))
        return np.where(is_active | (not self.has_strays), offsets, strays), lanes

    def train(self, pattern):
        self._fill_table([self.round(self.offsets(pattern), self.lanes)])
        self._run(TRAINING_ROUNDS, stride=0)

    def offsets(self, pattern, overlapping=False):
        """Runs that start at irregular places: in order and apart, or anywhere in a small space."""
        size, leaders = self.subject.size, pattern.leaders(self.subject.lanes)
        gaps = pattern.span(size) + 4 * self.random.integers(65, 90, len(leaders)) + 4
        starts = self.random.integers(0, 40, len(leaders)) * min(size, 4) if overlapping else np.cumsum(gaps)
        start_of = dict(zip(leaders, IMMEDIATE + starts, strict=True))
        lanes = range(self.subject.lanes)
        return np.array([start_of[pattern.leader(lane)] + pattern.offset(lane, size) for lane in lanes])

    def check(self, rounds):
        """A round is each lane's offset, and EXEC. What lies past the end reads as zero."""
        size, table = self.subject.size, self._fill_table(rounds)
        memory, data = np.append(self.memory, np.zeros(2048, np.uint8)), self._data(table)
        for (offsets, mask), row in zip(rounds, data, strict=True):
            for lane in (lane for lane in range(self.subject.lanes) if (mask >> lane) & 1):
                if self.subject.storing:
                    memory[offsets[lane] : offsets[lane] + size] = row[lane, :size]
                    memory[MEMORY_BYTES:] = 0
                else:
                    row[lane, :4] = 0
                    row[lane, :size] = memory[offsets[lane] : offsets[lane] + size]
        self._run(len(rounds), table[0].nbytes)
        assert (self._data(table) == data).all()
        assert (self.memory == memory[:MEMORY_BYTES]).all()

    def is_tuned_to(self, pattern):
        """Whether a fast path ran. A general handler stages its lanes' offsets unless they are in rows."""
        workgroup, offsets = self.bench.context._workers._spare[-1].state, self.offsets(pattern)
        workgroup.until_sample = 1000
        # The first rounds fill the TLB.
        self.check([self.round(each, self.lanes) for each in (offsets, offsets, offsets + 4)])
        workgroup.until_sample = 0
        base = self.start - IMMEDIATE if self.subject.way == "far" else -IMMEDIATE
        last = offsets + 4 + (base if self.subject.way in ("near", "far") else 0)
        staged = zip(workgroup.low_offsets, last % 2**32, strict=False)
        return any(found != offset for lane, (found, offset) in enumerate(staged) if (self.lanes >> lane) & 1)

    def _fill_table(self, rounds):
        table = self._table_memory.reshape(-1, 8, self.subject.lanes)[: len(rounds)]
        table[:] = self.random.integers(0, 2**32, table.shape)
        for row, (offsets, mask) in zip(table, rounds, strict=True):
            addresses = self.start + offsets - IMMEDIATE
            row[0], row[1], row[2] = (offsets - IMMEDIATE) % 2**32, addresses % 2**32, addresses >> 32
            row[7, :2] = mask % 2**32, (mask % 2**64) >> 32
        return table

    def _data(self, table):
        return table[:, 3:7].transpose(0, 2, 1).copy().view(np.uint8)

    def _run(self, rounds, stride):
        size_and_format = {
            GFX942: MEMORY_BYTES | (0x20000 << 32),
            GFX1201: MEMORY_BYTES | (0x30016000 << 32),
            GFX1250: MEMORY_BYTES >> 7,
        }[self.subject.target]
        arguments = (self.start, size_and_format, self.start - TABLE_BYTES, rounds, stride)
        wave = (self.subject.lanes, 1, 1)
        finish(self.bench.start(self.kernel, *arguments, grid=wave, workgroup=wave, lds_bytes=MEMORY_BYTES))


@pytest.fixture(params=["tuned", "traced"])
def tier(request, monkeypatch):
    if request.param == "tuned":
        monkeypatch.setattr(outlines, "is_traceable", lambda op: False)


def random_subject(seed):
    choose = random.Random(seed)
    target = (GFX942, GFX942, GFX1201, GFX942, GFX1250)[seed % 5]
    storing, bits = seed % 3 == 0, list(range(target.lanes.bit_length() - 1))
    if choose.random() < 0.6:
        choose.shuffle(bits)
    counting = choose.randint(0, len(bits))
    ignored = sorted(bits[counting:][: choose.choice((0, 0, 1, 2, 6))])
    way, size = (
        ("lds", "near", "lds", "far", "buffer", "lds", "buffer")[seed % 7],
        choose.choice(list(SUFFIXES)),
    )
    host = AVX2 if seed % 4 == 0 else None
    steps = [step for step in (min(size, 4), 2 * size, 20, 32) if step != size and step <= LONGEST_STEP]
    step = choose.choice(steps) if counting and seed % 2 else 0
    return Subject(way, size, storing, Pattern(tuple(bits[:counting]), tuple(ignored), step), target, host)


@pytest.mark.thorough
@pytest.mark.usefixtures("tier")
@pytest.mark.parametrize("seed", range(210 if IS_THOROUGH else 35))
def test_any_pattern_and_any_departure_from_it(seed):
    subject = random_subject(seed)
    rig, pattern = Rig(subject, seed), subject.pattern
    usual = rig.offsets(pattern)
    at_the_end = usual + MEMORY_BYTES - usual.max() - subject.size
    rounds = [(usual, -1), (rig.offsets(pattern, overlapping=True), -1), (at_the_end, -1), (usual, 0)]
    rounds += [(usual, int(rig.random.integers(0, 2**63))), (rig.offsets(Pattern(())), -1)]
    rounds += [(usual + 4 * (np.arange(subject.lanes) == lane), -1) for lane in range(subject.lanes)]
    if subject.way in ("lds", "buffer"):
        rounds.append((at_the_end + subject.size, -1))
    if subject.way == "lds" or (subject.way == "buffer" and subject.target != GFX1250):
        rounds.append((usual - usual.min(), -1))  # the register holds a negative number
    rig.check(rounds * 2)
    assert rig.is_tuned_to(pattern)


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(210 if IS_THOROUGH else 21))
def test_a_trace_allows_for_inactive_lanes(seed):
    subject = random_subject(seed)
    rows = [Pattern(tuple(range(bits))) for bits in (4, 5)] + [Pattern((), (0, 1, 2, 3, 4))]
    subject = subject._replace(pattern=rows[seed % 4] if seed % 4 < len(rows) else subject.pattern)
    rig = Rig(subject, seed, lanes=0x7FFF_FFF7_FFFF_FF7E, has_strays=bool(seed % 2))
    assert rig.is_tuned_to(subject.pattern)
    usual = rig.offsets(subject.pattern)
    at_the_start, at_the_end = usual - usual[1] + IMMEDIATE, usual + MEMORY_BYTES - usual.max() - subject.size
    masks = [0, -1, 1, 1 << (subject.lanes - 1), 0xFFFF_0000, *map(int, rig.random.integers(0, 2**63, 4))]
    rounds = [rig.round(offsets, mask) for offsets in (usual, at_the_end) for mask in masks]
    rounds += [
        rig.round(at_the_start, 2),
        rig.round(rig.offsets(subject.pattern, overlapping=True), masks[-1]),
    ]
    rounds += [rig.round(usual + 4 * (np.arange(subject.lanes) == lane), masks[-1]) for lane in range(32)]
    rig.check(rounds * 2)


@pytest.mark.usefixtures("tier")
def test_an_access_is_tuned_anew_when_its_pattern_changes():
    first, second = Pattern((4, 5)), Pattern((1, 0), (3,))
    rig = Rig(Subject("near", 4, False, first), 0)
    assert rig.is_tuned_to(first) and not rig.is_tuned_to(second)
    for _ in range(20):
        rig.train(second)
    assert rig.is_tuned_to(second)


@pytest.mark.usefixtures("tier")
@pytest.mark.parametrize("storing", [False, True])
def test_a_tuned_access_faults_in_the_lane_that_leaves_its_buffer(storing):
    rig = Rig(Subject("far", 4, storing, Pattern((0, 1))), 0)
    usual = rig.offsets(rig.subject.pattern)
    with pytest.raises(Faulted) as raised:
        rig.check([(usual, -1), (usual, -1), (usual + MEMORY_BYTES - usual[62], -1)])
    fault = raised.value.fault
    assert (fault.lane, fault.address) == (62, rig.start + MEMORY_BYTES)
    assert fault.instruction.startswith("global_store_dword" if storing else "global_load_dword")


@pytest.mark.usefixtures("tier")
@pytest.mark.parametrize("way", ["lds", "far"])
@pytest.mark.parametrize("size", [2, 4, 8])
def test_the_last_lane_wins_where_the_runs_of_a_transposing_store_overlap(way, size):
    rig = Rig(Subject(way, size, True, Pattern((4, 5, 0))), size)
    rig.check([(rig.offsets(rig.subject.pattern, overlapping=True), -1) for _ in range(4)])
    assert rig.is_tuned_to(rig.subject.pattern)


@pytest.mark.usefixtures("tier")
@pytest.mark.parametrize("host", [None, AVX2], ids=["native", "avx2"])
@pytest.mark.parametrize("address", ["v4", "v7"])
def test_a_load_may_overwrite_its_address(address, host):
    """Each lane follows a chain of its own, far from the others'."""
    hops, links = 6001, np.random.default_rng(0).integers(0, 2**32, (64, 8, 4), np.uint32)
    links[..., int(address[1]) - 4] = 16 * (8 * np.arange(64)[:, None] + np.arange(1, 9) % 8)
    source = f"""
        s_load_dwordx4 s[8:11], s[0:1], 0
        s_mov_b32 s20, {hops - 1}
        v_lshlrev_b32 {address}, 7, v0
    again:
        global_load_dwordx4 v[4:7], {address}, s[8:9]
        s_sub_u32 s20, s20, 1
        s_cbranch_scc0 again
        v_lshlrev_b32 v1, 4, v0
        global_store_dwordx4 v1, v[4:7], s[10:11]
        s_endpgm
    """
    last = np.zeros((64, 4), np.uint32)
    Bench(promote_after=3000, host=host).run(source, links, last)
    assert np.array_equal(last, links[:, (hops - 1) % 8])


@pytest.mark.parametrize("vector_bits", [256, 512])
@pytest.mark.parametrize(
    "pattern",
    [Pattern(()), Pattern((), (0, 1, 2, 3, 4, 5)), Pattern((4,), (0, 1, 2)), Pattern((0, 1, 2, 3), step=24)],
)
def test_no_lane_can_see_half_of_another_threads_store(pattern, vector_bits):
    """rocPRIM's scans pass a flag and a value in one access. A tear is too rare to wait for."""
    function = IrFunction(vector_bits)
    with function.writing():
        memory = parameter(Pointer)
        address = Address(Space.GLOBAL, U64(0), memory.load(U32, 64))
        list(load_runs(Runs(pattern, address, 8, 64, Bounds(memory, I64(0), I64(4096))), 8, is_shared=True))
    _, *loads = re.findall(r"load (volatile )?<(\d+) x i32>", function.text())
    assert loads and all(volatile and int(dwords) % 2 == 0 for volatile, dwords in loads)


def test_an_access_is_tuned_even_if_the_end_of_its_block_was_traced_long_before(monkeypatch):
    installed, install = [], Promoter._install
    monkeypatch.setattr(Promoter, "_install", lambda *what: (installed.append(what[1]), install(*what)))
    monkeypatch.setattr(RoutineLibrary, "is_cached", lambda _, routine: routine.writer == "trace_handler")
    source = """
        s_load_dwordx2 s[8:9], s[0:1], 0
        s_mov_b32 s20, 500000
    again:
        global_load_ubyte v1, v0, s[8:9]
        v_mfma_f32_4x4x1_16b_f32 a[0:3], v1, v1, a[0:3]
        s_sub_u32 s20, s20, 1
        s_cbranch_scc0 again
        s_endpgm
    """
    Bench(promote_after=200_000).run(source, np.zeros(64, np.uint8))
    assert [routine.writer for routine in installed] == ["trace_handler", "tuned_handler"]
