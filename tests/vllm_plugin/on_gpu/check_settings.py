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
    ("asked", "graphs"),
    [
        ({"mode": 3}, CUDAGraphMode.NONE),
        ({"cudagraph_mode": "PIECEWISE"}, CUDAGraphMode.NONE),
        ({"cudagraph_mode": "FULL"}, CUDAGraphMode.FULL_DECODE_ONLY),
    ],
)
def test_asking_for_more_than_graphs_of_decoding_warns(asked, graphs):
    with pytest.warns(UserWarning, match="runs eagerly"):
        compilation = configure(compilation_config=asked).compilation_config
    assert (compilation.mode, compilation.cudagraph_mode) == (CompilationMode.NONE, graphs)


def test_what_needs_rccl_is_refused():
    with pytest.raises(ValueError, match="data_parallel_size above 1"):
        configure(data_parallel_size=2)
