"""How vLLM comes to load the plugin. An empty package stands in for vLLM."""

import json
import sys

import pytest

from support.running import execute, in_container, on_host

# As vLLM does it, twice.
DISCOVER = """
import importlib.metadata, json, os
plugins = 2 * list(importlib.metadata.entry_points(group="vllm.platform_plugins"))
platforms = sorted({plugin.load()() for plugin in plugins})
print(json.dumps({"platforms": platforms, **{k: v for k, v in os.environ.items() if k.startswith("VLLM_")}}))
"""


@pytest.fixture
def install(tmp_path):
    def write(version, *modules):
        (tmp_path / "vllm").mkdir()
        for module in ("__init__", *modules):
            (tmp_path / "vllm" / f"{module}.py").touch()
        (tmp_path / "vllm.dist-info").mkdir()
        (tmp_path / "vllm.dist-info" / "METADATA").write_text(f"Name: vllm\nVersion: {version}\n")
        return {"PYTHONPATH": tmp_path}

    return write


def test_without_rocjitsu_run_there_is_no_plugin(install):
    run = execute(sys.executable, "-c", DISCOVER, env=install("0.32.0"))
    assert json.loads(run.stdout)["platforms"] == []


def test_it_reaches_a_python_that_lacks_rocjitsu(install):
    run = in_container("/usr/bin/python3", "-c", DISCOVER, env=install("0.32.0"))
    assert json.loads(run.stdout)["platforms"] == ["rocjitsu_vllm.triton_only.TritonOnlyPlatform"]
    assert "tested with" not in run.stderr


def test_rocm_extensions_stay_in_use(install):
    seen = json.loads(on_host(sys.executable, "-c", DISCOVER, env=install("0.32.0+rocm", "_rocm_C")).stdout)
    assert seen["platforms"] == ["rocjitsu_vllm.emulated.EmulatedPlatform"]
    assert "VLLM_ROCM_USE_SKINNY_GEMM" not in seen


def test_the_users_variables_win(install):
    variables = install("0.32.0") | {"VLLM_ENABLE_V1_MULTIPROCESSING": "1"}
    seen = json.loads(on_host(sys.executable, "-c", DISCOVER, env=variables).stdout)
    assert seen["VLLM_ENABLE_V1_MULTIPROCESSING"] == "1"
    assert seen["VLLM_ROCM_USE_SKINNY_GEMM"] == "0"


def test_an_untested_version_warns_once(install):
    run = on_host(sys.executable, "-c", DISCOVER, env=install("0.3.2"))
    (warning,) = [line for line in run.stderr.splitlines() if "UserWarning" in line]
    assert "tested with vLLM 0.32" in warning and warning.endswith("this is 0.3.2")
