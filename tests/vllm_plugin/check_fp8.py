"""Weights in 8-bit floats, against the CPU with the same weights in float32.

vLLM also rounds each product's input to 8 bits and the CPU does not, so the tolerance is wide.
"""

import json
import re
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from vllm_plugin import seeded

TOLERANCE = 0.3
WIDE = seeded.SMALL | {"hidden_size": 256, "intermediate_size": 256, "initializer_range": 0.06}
LLAMA = transformers.LlamaConfig(**WIDE)
MIXTRAL = transformers.MixtralConfig(**WIDE, **seeded.EXPERTS)
QUANTIZED = re.compile(r"(_proj|\.w[123])\.weight$")
FP8 = torch.float8_e4m3fn
INPUT_SCALE = 16 / torch.finfo(FP8).max

STATIC = {"quant_method": "fp8", "activation_scheme": "static"}
BLOCKS = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
CHANNELS = {
    "quant_method": "compressed-tensors",
    "format": "float-quantized",
    "ignore": ["lm_head"],
    "config_groups": {
        "all": {
            "targets": ["Linear"],
            "weights": {"type": "float", "num_bits": 8, "strategy": "channel"},
            "input_activations": {"type": "float", "num_bits": 8, "strategy": "token", "dynamic": True},
        }
    },
}


def quantize(weight, block):
    """The 8-bit weight, a scale for each block, and the values that they stand for."""
    rows, columns = (size or whole for size, whole in zip(block, weight.shape, strict=True))
    blocks = weight.float().unflatten(1, (-1, columns)).unflatten(0, (-1, rows))
    scales = blocks.abs().amax((1, 3), keepdim=True) / torch.finfo(FP8).max
    rounded = (blocks / scales).to(FP8)
    return rounded.view(weight.shape), scales[:, 0, :, 0], (rounded.float() * scales).view(weight.shape)


def store_in_fp8(model, folder, quantization, block):
    """Write a checkpoint in fp8 to `folder`, and leave its values in `model`."""
    shutil.copytree(model, folder)
    values = load_file(model / "model.safetensors")
    stored = dict(values)
    for name in filter(QUANTIZED.search, list(values)):
        stored[name], scales, values[name] = quantize(values[name], block)
        if quantization is STATIC:
            stored[f"{name}_scale"] = scales.squeeze()
            stored[name.removesuffix("weight") + "input_scale"] = torch.tensor(INPUT_SCALE)
        else:
            stored[f"{name}_scale_inv" if quantization is BLOCKS else f"{name}_scale"] = scales.contiguous()
    save_file(values, model / "model.safetensors")
    save_file(stored, folder / "model.safetensors")
    config = json.loads((model / "config.json").read_text()) | {"quantization_config": quantization}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def assert_close(run, model):
    """Where two tokens are nearly tied, rounding may choose the second."""
    assert max(seeded.assert_close(run, model, TOLERANCE)) <= TOLERANCE


@pytest.mark.parametrize("arch", ["gfx942", "gfx950"])
def test_quantizing_while_loading(arch, tmp_path):
    """The two have different 8-bit formats. The CPU has the weights as they were."""
    model = seeded.save(LLAMA, tmp_path)
    run = seeded.generate(model, {"quantization": "fp8"}, options=[f"--arch={arch}"])
    assert_close(run, model)
    assert seeded.ran(run.report, "to_float8")


# The model, the checkpoint's format, the rows and columns that share a scale, and vLLM's settings.
CHECKPOINTS = {
    "tensors-compiled": (LLAMA, STATIC, (None, None), seeded.NO_WARM_UP | {"optimization_level": 3}),
    "channels-and-cache": (LLAMA, CHANNELS, (1, None), {"dtype": "bfloat16", "kv_cache_dtype": "fp8"}),
    "blocks-of-experts": (MIXTRAL, BLOCKS, (128, 128), {}),
}


@pytest.mark.parametrize(
    ("config", "quantization", "block", "settings"), CHECKPOINTS.values(), ids=CHECKPOINTS
)
def test_a_checkpoint_in_fp8(config, quantization, block, settings, tmp_path):
    model = seeded.save(config, tmp_path / "values")
    checkpoint = store_in_fp8(model, tmp_path / "fp8", quantization, block)
    assert_close(seeded.generate(checkpoint, settings), model)
