"""Compiled handlers and threaded code are reused when they can be, and never when they are stale."""

import ctypes

import numpy as np
import pytest

from rocjitsu.engine.engine import Engine
from rocjitsu.engine.jit import decoding
from rocjitsu.engine.jit.promotion import Promoter
from rocjitsu.engine.native.linker import Arena
from rocjitsu.isa.targets import GFX942
from rocjitsu.memory.address_space import AddressSpace, BadAddress, Region
from support.bench import Bench, assemble, finish

STORE = "s_load_dwordx2 s[8:9], s[0:1], 0 \n s_movk_i32 s5, {} \n s_store_dword s5, s[8:9], 0 \n s_endpgm"


def compilations_of_a_run():
    statuses, bench, out = [], Bench(), np.zeros(1, np.uint32)
    bench.context = Engine(GFX942, on_status=statuses.append).context(bench.space)
    bench.run(STORE.format(42), out)
    assert out[0] == 42
    return len(list(filter(None, statuses)))


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    Bench()  # the shared engine keeps the shared cache
    monkeypatch.setenv("ROCJITSU_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_second_engine_compiles_nothing(own_cache):
    assert compilations_of_a_run() > 0
    assert compilations_of_a_run() == 0


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:20] + bytes(len(data) - 20)])
def test_a_damaged_cache_is_rebuilt(own_cache, damage):
    first = compilations_of_a_run()
    for path in filter(lambda path: path.is_file(), own_cache.rglob("*")):
        path.write_bytes(damage(path.read_bytes()))
    assert compilations_of_a_run() == first


def test_a_cache_that_cannot_be_written_only_costs_time(own_cache):
    own_cache.write_text("a file where the folder should be")
    assert compilations_of_a_run() == compilations_of_a_run() > 0


def test_new_code_at_an_old_address_is_decoded_again():
    bench, out = Bench(), np.zeros(1, np.uint32)
    kernel = bench.load(STORE.format(1))
    finish(bench.start(kernel, out))
    image = bench.space.read(kernel, 256) + assemble(STORE.format(2))
    bench.place(np.frombuffer(image, np.uint8), kernel)
    bench.context.code_changed()
    finish(bench.start(kernel, out))
    assert out[0] == 2


def test_a_mapping_replaces_only_what_it_overlaps():
    space, old, new = AddressSpace(), np.zeros(30, np.uint8), np.ones(10, np.uint8)
    space.map(Region(100, 30, old.ctypes.data))
    space.map(Region(110, 10, new.ctypes.data))
    assert space.read(100, 30) == bytes(10) + b"\1" * 10 + bytes(10)
    space.unmap(115, 10)
    assert space.read(125, 5) == bytes(5)
    with pytest.raises(BadAddress, match=hex(115)):
        space.read(100, 30)


def test_a_run_that_keeps_making_kernels_forgets_old_ones(monkeypatch):
    monkeypatch.setattr(decoding, "_MAX_REMEMBERED", 10)
    bench, out, engine = Bench(), np.zeros(1, np.uint32), Engine(GFX942)
    bench.context = engine.context(bench.space)
    template = assemble(STORE.format(0x7777))
    for number in range(100):
        kernel = bench.load(template.replace(b"\x77\x77", number.to_bytes(2, "little")))
        finish(bench.start(kernel, out))
        assert out[0] == number
        bench.space.unmap(kernel, 4096)
        bench.context.code_changed()
    assert len(bench.context._kernels) <= 2
    assert [len(each._known) <= 10 for each in engine._cache._decoders.values()] == [True]


def test_faster_handlers_leave_room_for_those_that_are_needed(monkeypatch):
    monkeypatch.setattr(Arena, "share_used", 0.8)
    monkeypatch.setattr(Promoter, "_install", lambda *_: pytest.fail("a full arena took a faster handler"))
    loop = "s_mov_b32 s5, 99 \n again: s_sub_u32 s5, s5, 1 \n s_cbranch_scc0 again \n s_endpgm"
    assert Bench(promote_after=0).run(loop).wave_instructions == 202


def test_a_table_of_regions_stays_as_it_is_while_it_is_kept():
    def rows(table):
        return np.frombuffer(ctypes.string_at(table.address, 32 * table.rows), np.uint64)[::4].tolist()

    space, kept = AddressSpace(), []
    for start in range(1000, 0, -10):
        space.map(Region(start, 5, 0))
        assert rows(space.table()) == list(range(start, 1001, 10))
        if start % 30 == 0:
            kept.append((start, space.table()))
    assert all(rows(table) == list(range(start, 1001, 10)) for start, table in kept)
