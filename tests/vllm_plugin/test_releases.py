"""The defaults on ROCm builds of other releases of vLLM, for which stand-ins have the same signatures."""

import atexit
import contextlib
import enum
import importlib
import importlib.util
import sys
import warnings
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import pytest

RAY_EXECUTOR = "vllm.v1.executor.ray_executor_v2"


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

    @classmethod
    def check_and_update_config(cls, vllm_config):
        pass


class Worker(SimpleNamespace):
    def determine_available_memory(self):
        return "vLLM's own answer"

    compile_or_warm_up_model = determine_available_memory


class Release(NamedTuple):
    """How utils/torch_utils.py and config/kernel.py differ among the wheels."""

    seeds_each_replica: bool
    kernel_settings: dict


RELEASES = {
    "0.26.0": Release(False, {}),
    "0.32.0": Release(True, {"enable_jit_warmup": True}),
}


@pytest.fixture
def seeds():
    """The arguments of each call of the stand-in's `set_random_seed`."""
    return []


@pytest.fixture(params=RELEASES)
def release(request):
    return RELEASES[request.param]


def stand_in(release, seeds):
    """Every name of vLLM's that the plugin uses: in its modules, and in a worker with its configuration."""

    def seed_all(seed):
        seeds.append((seed,))

    def seed_replica(seed, data_parallel_index=0):
        seeds.append((seed, data_parallel_index))

    config = SimpleNamespace(
        optimization_level=2,
        compilation_config=SimpleNamespace(mode=None, cudagraph_mode=None),
        kernel_config=SimpleNamespace(**release.kernel_settings),
        cache_config=SimpleNamespace(),
        parallel_config=SimpleNamespace(worker_cls="auto", distributed_executor_backend="ray"),
    )
    worker = SimpleNamespace(
        vllm_config=config,
        cache_config=SimpleNamespace(kv_cache_memory_bytes=None),
        model_config=SimpleNamespace(
            seed=7,
            dtype=SimpleNamespace(itemsize=2),
            max_model_len=4096,
            get_head_size=lambda: 128,
            get_num_kv_heads=lambda parallel: 8,
            get_num_layers=lambda parallel: 4,
        ),
        model_runner=SimpleNamespace(model_memory_usage=0, profile_run=lambda: None),
        parallel_config=SimpleNamespace(data_parallel_index=1),
        requested_memory=1 << 30,
    )
    modules = {
        "vllm.config": SimpleNamespace(
            CompilationMode=CompilationMode,
            CUDAGraphMode=CUDAGraphMode,
            VllmConfig=SimpleNamespace(optimization_level=2),
            set_current_vllm_config=contextlib.nullcontext,
        ),
        "vllm.engine.arg_utils": SimpleNamespace(EngineArgs=SimpleNamespace(get_batch_defaults=None)),
        "vllm.platforms.rocm": SimpleNamespace(RocmPlatform=RocmPlatform),
        "vllm.utils.torch_utils": SimpleNamespace(
            set_random_seed=seed_replica if release.seeds_each_replica else seed_all
        ),
        RAY_EXECUTOR: SimpleNamespace(
            RayExecutorV2=SimpleNamespace(start_worker_monitor=lambda executor: None, shutdown=None)
        ),
        "vllm.v1.worker.gpu_worker": SimpleNamespace(Worker=Worker, CompilationTimes=CompilationTimes),
    }
    return SimpleNamespace(worker=worker, modules=modules)


def start(vllm):
    """Calls the plugin as vLLM does. Returns the KV cache's size, the warm-up's result and the warnings."""
    modules = dict(vllm.modules)
    for name, module in vllm.modules.items():
        package, _, last = name.rpartition(".")
        setattr(modules.setdefault(package, SimpleNamespace()), last, module)
    with (
        mock.patch.dict(sys.modules, modules),
        mock.patch.object(importlib.util, "find_spec", return_value="vllm._rocm_C"),
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        platform = importlib.import_module("rocjitsu_vllm.emulated").EmulatedPlatform
        platform.pre_register_and_update()
        platform.apply_config_platform_defaults(vllm.worker.vllm_config)
        platform.check_and_update_config(vllm.worker.vllm_config)
        worker = importlib.import_module("rocjitsu_vllm.worker").EmulatedWorker(**vars(vllm.worker))
        memory, times = worker.determine_available_memory(), worker.compile_or_warm_up_model()
    return memory, times, [str(each.message) for each in caught]


def test_a_worker_starts_and_what_is_skipped_is_named(release, seeds):
    vllm = stand_in(release, seeds)
    memory, times, messages = start(vllm)
    config = vllm.worker.vllm_config
    assert vars(config.kernel_config) == dict.fromkeys(release.kernel_settings, False)
    assert config.parallel_config.worker_cls == "rocjitsu_vllm.worker.EmulatedWorker"
    assert ["enable_jit_warmup" in each for each in messages] == ([] if release.kernel_settings else [True])
    assert memory == 128 << 20  # 8,192 tokens of 16 KiB
    assert times == CompilationTimes(0.0, 0.0)
    assert seeds == [(7, 1) if release.seeds_each_replica else (7,)]


def test_an_executor_on_ray_stops_before_ray_does(seeds):
    """Exit handlers run last to first, and Ray has registered its own when the monitor starts."""
    vllm, steps = stand_in(NEWEST, seeds), []
    executors = vllm.modules[RAY_EXECUTOR].RayExecutorV2
    executors.start_worker_monitor = lambda executor: steps.append("monitor")
    start(vllm)
    with mock.patch.object(atexit, "register", steps.append):
        executors.start_worker_monitor(SimpleNamespace(shutdown="shutdown"))
    assert steps == ["monitor", "shutdown"]


def places(owner):
    """Each attribute, at any depth, as its owner and its name."""
    for name, value in vars(owner).items():
        yield owner, name
        if isinstance(value, SimpleNamespace):
            yield from places(value)


def removable(vllm):
    """The plugin cannot do without what it derives from or is called with."""
    needed = ("RocmPlatform", "Worker", "EngineArgs", "vllm_config")
    everything = [place for root in (vllm.worker, *vllm.modules.values()) for place in places(root)]
    return [(owner, name) for owner, name in everything if name not in needed]


NEWEST = RELEASES["0.32.0"]
NAMES = [name for _, name in removable(stand_in(NEWEST, []))]


@pytest.mark.parametrize("index", range(len(NAMES)), ids=NAMES)
def test_what_a_release_lacks_is_skipped_with_a_warning(index, seeds):
    vllm = stand_in(NEWEST, seeds)
    owner, name = removable(vllm)[index]
    delattr(owner, name)
    _, times, messages = start(vllm)
    is_only_for_later_releases = owner is vllm.worker.vllm_config and name == "cache_config"
    assert any(name in message for message in messages) != is_only_for_later_releases
    assert (times, seeds) in [(CompilationTimes(0.0, 0.0), [(7, 1)]), ("vLLM's own answer", [])]
