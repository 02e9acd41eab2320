"""The defaults on ROCm builds of other releases of vLLM, for which stand-ins have the same signatures."""

import enum
import importlib
import sys
import types
import warnings
from types import SimpleNamespace
from typing import NamedTuple

import pytest


class CompilationTimes(NamedTuple):
    language_model: float
    encoder: float


class CompilationMode(enum.Enum):
    NONE = 0


class CUDAGraphMode(enum.Enum):
    NONE = 0

    def has_piecewise_cudagraphs(self):
        return False


class RocmPlatform:
    @classmethod
    def apply_config_platform_defaults(cls, vllm_config):
        pass


class Worker(SimpleNamespace):
    def determine_available_memory(self):
        return "vLLM's own answer"


class Release(NamedTuple):
    """How utils/torch_utils.py and config/kernel.py differ among the wheels."""

    seeds_each_replica: bool
    kernel_settings: dict


RELEASES = {
    "0.26.0": Release(False, {}),
    "0.32.0": Release(True, {"enable_jit_warmup": True}),
}


@pytest.fixture(params=RELEASES)
def release(request):
    return RELEASES[request.param]


@pytest.fixture
def seeds(release, monkeypatch):
    """Installs the stand-in. The list gets the arguments of each call of its `set_random_seed`."""
    calls = []

    def seed_all(seed):
        calls.append((seed,))

    def seed_replica(seed, data_parallel_index=0):
        calls.append((seed, data_parallel_index))

    contents = {
        "vllm.config": {
            "CompilationMode": CompilationMode,
            "CUDAGraphMode": CUDAGraphMode,
            "VllmConfig": SimpleNamespace(optimization_level=2),
            "set_current_vllm_config": None,
        },
        "vllm.engine.arg_utils": {"EngineArgs": SimpleNamespace()},
        "vllm.platforms.rocm": {"RocmPlatform": RocmPlatform},
        "vllm.utils.torch_utils": {
            "set_random_seed": seed_replica if release.seeds_each_replica else seed_all
        },
        "vllm.v1.worker.gpu_worker": {"Worker": Worker, "CompilationTimes": CompilationTimes},
    }
    for name, names in contents.items():
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
        vars(sys.modules[name]).update(names)
    monkeypatch.setitem(sys.modules, "vllm.v1.worker", SimpleNamespace(gpu_worker=sys.modules[name]))
    yield calls
    for name in ("emulated", "worker"):
        sys.modules.pop(f"rocjitsu_vllm.{name}", None)


def test_a_worker_starts_and_what_is_skipped_is_named(release, seeds):
    config = SimpleNamespace(
        optimization_level=2,
        compilation_config=SimpleNamespace(mode=None, cudagraph_mode=None),
        kernel_config=SimpleNamespace(**release.kernel_settings),
        cache_config=SimpleNamespace(),
    )
    with warnings.catch_warnings(record=True, action="always") as caught:
        importlib.import_module("rocjitsu_vllm.emulated").EmulatedPlatform.apply_config_platform_defaults(
            config
        )
    assert vars(config.kernel_config) == dict.fromkeys(release.kernel_settings, False)
    assert ["enable_jit_warmup" in str(each.message) for each in caught] == (
        [] if release.kernel_settings else [True]
    )

    worker = importlib.import_module("rocjitsu_vllm.worker").EmulatedWorker(
        vllm_config=config,
        model_config=SimpleNamespace(seed=7),
        parallel_config=SimpleNamespace(data_parallel_index=1),
    )
    assert worker.compile_or_warm_up_model() == CompilationTimes(0.0, 0.0)
    assert seeds == [(7, 1) if release.seeds_each_replica else (7,)]


def test_what_a_release_lacks_is_left_to_vllm(seeds):
    platform = importlib.import_module("rocjitsu_vllm.emulated").EmulatedPlatform
    with pytest.warns(UserWarning, match="get_batch_defaults"):
        platform.pre_register_and_update()
    with pytest.warns(UserWarning, match="kv_cache_memory_bytes"):
        memory = importlib.import_module("rocjitsu_vllm.worker").EmulatedWorker().determine_available_memory()
    assert memory == "vLLM's own answer"
