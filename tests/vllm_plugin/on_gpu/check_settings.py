"""The plugin's defaults, and that the user's settings win. check_settings.py runs this under rocjitsu-run."""

import os

import pytest
from vllm import EngineArgs
from vllm.config import CompilationMode, CUDAGraphMode
from vllm.usage.usage_lib import UsageContext

from vllm_plugin.common import SMOLLM


def configure(**settings):
    return EngineArgs(SMOLLM, **settings).create_engine_config(UsageContext.LLM_CLASS)


def test_the_defaults():
    config = configure()
    assert config.compilation_config.mode == CompilationMode.NONE
    assert config.compilation_config.cudagraph_mode == CUDAGraphMode.NONE
    assert config.scheduler_config.max_num_seqs == 32
    assert config.parallel_config.worker_cls == "rocjitsu_vllm.worker.EmulatedWorker"
    assert "GPU_PINNED_MIN_XFER_SIZE" not in os.environ  # or no later process would find the GPU


def test_other_settings_win():
    config = configure(max_num_seqs=1024, worker_cls="my.Worker", compilation_config={"custom_ops": ["all"]})
    assert config.scheduler_config.max_num_seqs == 1024
    assert config.parallel_config.worker_cls == "my.Worker"
    assert "none" not in config.compilation_config.custom_ops


@pytest.mark.parametrize(
    ("asked", "mode", "graphs"),
    [
        ({"optimization_level": 0}, "NONE", "NONE"),
        ({"optimization_level": 1}, "VLLM_COMPILE", "PIECEWISE"),
        ({"optimization_level": 3}, "VLLM_COMPILE", "FULL_AND_PIECEWISE"),
        ({"optimization_level": 3, "enforce_eager": True}, "NONE", "NONE"),
        ({"compilation_config": {"mode": 3}}, "VLLM_COMPILE", "NONE"),
        ({"compilation_config": {"cudagraph_mode": "PIECEWISE"}}, "VLLM_COMPILE", "PIECEWISE"),
        ({"compilation_config": {"cudagraph_mode": "FULL"}}, "NONE", "FULL"),
        ({"compilation_config": {"cudagraph_capture_sizes": [1, 2]}}, "VLLM_COMPILE", "FULL_AND_PIECEWISE"),
    ],
)
def test_compilation_and_graphs_are_on_when_asked_for(asked, mode, graphs):
    compilation = configure(**asked).compilation_config
    assert (compilation.mode.name, compilation.cudagraph_mode.name) == (mode, graphs)
    assert compilation.backend == "inductor"


def test_a_fusion_into_a_missing_kernel_warns():
    with pytest.warns(UserWarning, match="fuse_norm_quant is switched off"):
        config = configure(compilation_config={"mode": 3, "pass_config": {"fuse_norm_quant": True}})
    assert not config.compilation_config.pass_config.fuse_norm_quant


def test_what_needs_rccl_is_refused():
    with pytest.raises(ValueError, match="data_parallel_size above 1"):
        configure(data_parallel_size=2)
