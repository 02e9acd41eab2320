"""The cache keeps to its limit, by evicting the least recently used entries."""

import multiprocessing
import os

import pytest

from rocjitsu.host import cache, eviction
from support.running import ROCJITSU, ROCJITSU_RUN, execute

MIB = 1 << 20
PARTS = ("handlers/host", "translations", "instrumented", "torch/programs/gfx942", "torch/kernels")


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCJITSU_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("ROCJITSU_CACHE_LIMIT", "10M")
    return tmp_path


def name(age):
    return f"{age:032x}"


def add(path, age):
    cache.store(path, os.urandom(MIB - 4096))
    os.utime(path, (1e9 - age, 1e9 - age))
    return path


@pytest.mark.parametrize("part", PARTS)
def test_the_least_recently_used_go_first(root, part):
    entries = [add(root / part / name(age), age) for age in range(20)]
    lease = eviction.CacheLease()
    assert cache.load(entries[-1])
    lease.end()
    assert [path for path in entries if path.exists()] == [*entries[:7], entries[-1]]


def test_a_cache_within_its_limit_loses_nothing(root):
    entries = [add(root / "handlers" / name(age), age) for age in range(8)]
    eviction.CacheLease().end()
    assert all(map(cache.load, entries))


def test_a_users_files_stay_even_among_ours(root):
    kept = [add(root / part / f"chapter{age}.po", age) for part in (*PARTS, "shim") for age in range(3)]
    eviction.CacheLease().end()
    assert all(path.exists() for path in kept)


def test_old_libraries_that_must_stay_do_not_push_new_files_out(root):
    for age in range(12):
        add(root / "torch/triton" / name(age) / "kernel", 100 + age)
    new, _other_run = add(root / "handlers" / name(0), 0), eviction.CacheLease()
    eviction.CacheLease().end()
    assert new.exists()


def test_a_forked_child_leaves_the_cache_to_its_parent(root):
    entries, lease = [add(root / "handlers" / name(age), age) for age in range(12)], eviction.CacheLease()
    child = multiprocessing.get_context("fork").Process(target=lease.end)
    child.start()
    child.join()
    assert child.exitcode == 0 and all(path.exists() for path in entries)


def test_installations_and_the_users_files_stay(root):
    kept = [
        add(root / part / name(age), age) for part in ("runtime", "containers", "thesis") for age in range(5)
    ]
    eviction.CacheLease().end()
    assert all(path.exists() for path in kept)


@pytest.mark.parametrize("part", ["shim", "torch/native", "torch/triton", "torch/inductor"])
def test_libraries_go_whole_and_only_when_no_other_run_may_need_them(root, part):
    folders = [root / part / name(age) for age in range(10)]
    for age, folder in enumerate(folders):
        add(folder / "old", 100)
        add(folder / "new", age)
    first, second = eviction.CacheLease(), eviction.CacheLease()
    first.end()
    assert all(folder.exists() for folder in folders)
    second.end()
    assert sorted((root / part).iterdir()) == folders[:4]
    assert all(len(list(folder.iterdir())) == 2 for folder in folders[:4])


def test_the_cache_is_scanned_only_when_its_headroom_may_be_used_up(root, monkeypatch):
    monkeypatch.setenv("ROCJITSU_CACHE_LIMIT", "1T")
    looks, entries = [], eviction._entries
    monkeypatch.setattr(eviction, "_entries", lambda root: looks.append(root) or entries(root))
    for stored, expected in ((0, 1), (0, 1), (1 << 40, 2)):
        monkeypatch.setattr(cache, "bytes_stored", stored)
        eviction.CacheLease().end()
        assert len(looks) == expected


@pytest.mark.parametrize("limit", ["2M", " 2.0 mb "])
def test_a_run_trims_the_cache(tmp_path, limit):
    entries = [add(tmp_path / "translations" / name(age), age) for age in range(4)]
    (tmp_path / "runtime").symlink_to(cache.root() / "runtime")
    execute(ROCJITSU_RUN, "true", env={"ROCJITSU_CACHE_DIR": tmp_path, "ROCJITSU_CACHE_LIMIT": limit})
    assert [path.exists() for path in entries] == [True, False, False, False]


@pytest.mark.parametrize(("command", "status"), [((ROCJITSU_RUN, "true"), 125), ((ROCJITSU, "cache"), 2)])
def test_a_limit_that_is_no_size_is_refused(command, status):
    run = execute(*command, env={"ROCJITSU_CACHE_LIMIT": "lots"}, check=False)
    assert (run.status, "ROCJITSU_CACHE_LIMIT: 'lots' is not a size" in run.stderr) == (status, True)
