"""The Python API for kernel writers."""

import functools
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rocjitsu import direct
from support.clang import CLANG

PAIR = np.dtype([("count", np.int16), ("scale", np.float64)], align=True)


@functools.cache
def compiled(*flags):
    source = Path(__file__).with_name("kernels.hip")
    return subprocess.run(
        [*CLANG, "-O2", "--offload-device-only", *flags, source, "-o", "-"], check=True, capture_output=True
    ).stdout


def code_object(arch="gfx942"):
    return compiled(f"--offload-arch={arch}", "--no-gpu-bundle-output")


@pytest.fixture
def program():
    return direct.load(code_object())


def test_arrays_are_read_and_written_in_place(program):
    x, whole = np.arange(1000, dtype=np.float32), np.ones(1010, np.float32)
    assert program.launch("saxpy", 2.0, x, whole[5:], 1000, grid=4, block=256) > 0
    assert (whole == np.concatenate([np.ones(5), 2 * x + 1, np.ones(5)])).all()


def test_structures_small_integers_null_and_the_shape_arrive(program):
    out = np.zeros(5)
    program.launch("describe", np.array((3, 0.5), PAIR)[()], -7, None, out, grid=(1, 1, 5), block=(1, 3, 2))
    assert list(out) == [1.5, -7, 1, 3, 10]


def test_variables_are_relocated_and_keep_their_values(program):
    table = program.variable("table", np.int32)
    table[0] = 1
    program.launch("advance")
    program.launch("advance")
    assert list(table) == [1, 20, 32, 40]


def test_dynamic_lds(program):
    values = np.arange(300, dtype=np.int32)
    program.launch("reverse", values, block=300, lds_bytes=1200)
    assert (values == np.arange(300)[::-1]).all()


def test_one_element_past_an_array_is_a_fault(program):
    x, y = np.zeros(100, np.float32), np.zeros(200, np.float32)
    with pytest.raises(direct.KernelFault, match=r"read of 4 bytes .* in kernel saxpy at pc 0x") as raised:
        program.launch("saxpy", 1.0, x, y, 101, grid=2, block=64)
    fault = raised.value
    assert (fault.kind, fault.workgroup, fault.lane) == ("memory-fault", (1, 0, 0), 36)
    assert fault.address == x.ctypes.data + 400


def test_a_read_only_array_is_not_written(program):
    y = np.frombuffer(bytes(16), np.float32)
    with pytest.raises(direct.KernelFault, match="read-only"):
        program.launch("saxpy", 1.0, np.ones(4, np.float32), y, 4, block=4)
    assert not y.any()


def test_a_kernel_that_outlasts_its_timeout_is_stopped(program):
    with pytest.raises(direct.KernelFault) as raised:
        program.launch("spin", np.zeros(1, np.int32), timeout=0.05)
    assert raised.value.kind == "timeout"


@pytest.mark.parametrize(
    ("kernel", "arguments", "shape", "error", "words"),
    [
        ("saxpi", (), {}, KeyError, "saxpy"),
        ("saxpy", (1.0,), {}, TypeError, "takes 4 arguments, not 1"),
        ("saxpy", (np.float64(1), None, None, 0), {}, TypeError, "argument 0: it has 4 bytes, not 8"),
        ("saxpy", (1.0, [1.0], None, 0), {}, TypeError, "argument 1: a pointer takes"),
        ("saxpy", (1.0, None, None, 1 << 64), {}, OverflowError, "argument 3"),
        ("advance", (), {"grid": 0}, ValueError, "positive integers"),
        ("advance", (), {"block": 2000}, ValueError, "1024 work-items"),
        ("advance", (), {"grid": 1 << 31, "block": 2}, ValueError, "too large"),
        ("advance", (), {"lds_bytes": 1 << 40}, ValueError, "LDS"),
    ],
)
def test_a_wrong_launch_says_what_is_wrong(program, kernel, arguments, shape, error, words):
    with pytest.raises(error, match=words):
        program.launch(kernel, *arguments, **shape)


def test_a_bundle_needs_its_target_named(tmp_path):
    bundle = tmp_path / "bundle"
    bundle.write_bytes(compiled("--offload-arch=gfx90a,gfx942"))
    assert "saxpy" in direct.load(bundle, "GFX90A").kernels
    with pytest.raises(direct.BadCode, match="gfx90a, gfx942; choose one"):
        direct.load(bundle)
    with pytest.raises(direct.BadCode, match="not for gfx950"):
        direct.load(bundle, "gfx950")


@settings(max_examples=200)
@given(place=st.floats(0, 1, exclude_max=True), byte=st.integers(0, 255))
def test_a_damaged_code_object_loads_or_is_refused(place, byte):
    damaged = bytearray(code_object())
    damaged[int(place * len(damaged))] = byte
    try:
        assert isinstance(direct.load(bytes(damaged)).kernels, list)
    except direct.BadCode as refusal:
        assert str(refusal)


def test_the_manual_s_example_runs(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "direct.md").read_text()
    (tmp_path / "saxpy.hsaco").write_bytes(code_object())
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names := {})
    assert (names["y"] == 2 * names["x"] + 1).all()
