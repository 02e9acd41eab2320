"""Whole runs with a cache that is full, read-only, or cold and shared."""

import contextlib
import sys

import pytest

from rocjitsu.host import cache
from rocjitsu.runtime import managed
from support.running import CHECKOUT, ROCJITSU_RUN, container, execute, start

HUNG_AFTER_SECONDS = 900
FIRST_KERNEL = """
import rocjitsu.cli.first_kernel
rocjitsu.cli.first_kernel.main()
"""
TRITON_KERNEL = f"""
import runpy
checks = runpy.run_path("{CHECKOUT}/tests/pytorch/on_gpu/check_compilers.py")
checks["scale"].fn[(1,)](*(out := checks["torch"].ones(64, device="cuda"), out + 1), 64, 3.0, BLOCK=64)
assert out.tolist() == [6] * 64
"""
SCRIPTS = [
    pytest.param(FIRST_KERNEL, id="hip"),
    pytest.param(TRITON_KERNEL, id="torch", marks=pytest.mark.long),
]


@pytest.fixture
def runtime_folder():
    """The managed runtime's part of the real cache, so that these tests need not download it again."""
    managed.ensure_installed()
    return cache.root() / "runtime"


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("state", ["full", "read-only"])
def test_an_unusable_cache_costs_only_time(runtime_folder, tmp_path, state, script):
    container()  # this installs bubblewrap
    root = cache.root()
    mounts = ["--dev-bind", "/", "/", "--size", 4096, "--tmpfs", root]
    mounts += ["--ro-bind", runtime_folder, runtime_folder]
    if state == "read-only":
        mounts += ["--remount-ro", root]
    fill_then_run = ("sh", "-c", 'head --bytes=8192 /dev/zero >"$0/filling" && exit 9; exec "$@"', root)
    command = (ROCJITSU_RUN, "--rocm=managed", "--strict", sys.executable, "-c", script)
    variables = {"ROCJITSU_CACHE_DIR": root, "TRITON_HOME": tmp_path, "TMPDIR": tmp_path}
    execute("bwrap", *mounts, *fill_then_run, *command, env=variables, timeout=HUNG_AFTER_SECONDS)
    assert not list(tmp_path.glob("rocjitsu-*"))


@pytest.mark.parametrize("script", SCRIPTS)
def test_parallel_workers_and_separate_runs_share_a_cold_cache(runtime_folder, tmp_path, script):
    root = tmp_path / "cache"
    root.mkdir()
    (root / "runtime").symlink_to(runtime_folder)
    (tmp_path / "test_it.py").write_text(f"def test_it(): exec({script!r}, {{}})")
    run = (ROCJITSU_RUN, "--rocm=managed", "--strict", sys.executable)
    alone, workers = (*run, "-c", script), (*run, "-m", "pytest", "-n2", "--dist=each")
    how = {"env": {"ROCJITSU_CACHE_DIR": root}, "cwd": tmp_path}
    with contextlib.ExitStack() as stack:
        for process in [stack.enter_context(start(*command, **how)) for command in (workers, alone, alone)]:
            output = process.communicate(timeout=HUNG_AFTER_SECONDS)
            assert process.returncode == 0, output

    def entries():
        return {path: path.stat().st_ino for path in root.rglob("*") if path.is_file()}

    # Every entry is whole and none is missing, or another run would write it again.
    filled = entries()
    execute(*alone, **how)
    assert entries() == filled
    assert {"shim", "handlers"} <= {path.relative_to(root).parts[0] for path in filled}
    assert not [path for path in filled if path.suffix == ".part" or path.name == "draft"]
