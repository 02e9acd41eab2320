"""AMD's own tools see the GPUs."""

import errno
import json
import re

import pytest

from rocjitsu.hardware.models import MODELS
from support.cases import built
from support.running import container, execute, in_container

MONITORS = ["amd-smi", "rocm-smi"]
OPTIONS = ["--gpus", "2", "--vram", "4G"]
MIB = 1 << 20


def monitor(command):
    """What a command prints while a program holds 1 GiB of the second GPU."""
    run = in_container(
        built("lifetime"),
        "hold_vram_during_a_command",
        env={"COMMAND": command},
        options=OPTIONS,
        apt=MONITORS,
    )
    return json.loads(run.stdout[re.search(r"^[\[{]", run.stdout, re.MULTILINE).start() :])


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.product)
def test_rocminfo_lists_each_model(model):
    listing = in_container("rocminfo", options=["--arch", model.product, "--dry-run"]).stdout
    assert f"amdgcn-amd-amdhsa--{model.target.name}" in listing
    assert f"({model.device_id:#x})" in listing
    assert re.search(rf"Marketing Name: +{model.marketing_name} *$", listing, re.MULTILINE)


def test_each_models_ids_are_its_products_in_libdrms_table():
    table = execute(*container(), "cat", "/usr/share/libdrm/amdgpu.ids").stdout.splitlines()
    for model in MODELS:
        assert f"{model.device_id:04X},\t{model.revision_id:02X},\t{model.marketing_name}" in table


def test_a_libdrm_with_no_table_of_its_own_finds_the_name(agent):
    table = agent.read_stream(b"/opt/amdgpu/share/libdrm/amdgpu.ids")
    assert table.splitlines()[1:] == [b"74A1,\t00,\tAMD Instinct MI300X"]
    assert agent.libc("fopen", b"/opt/amdgpu/share/libdrm/other.ids", b"r") == (0, errno.ENOENT)


def test_rocm_smi_sees_memory_in_use():
    cards = monitor("rocm-smi --showmeminfo vram --json").values()
    assert [int(card["VRAM Total Memory (B)"]) for card in cards] == [4096 * MIB] * 2
    assert [int(card["VRAM Total Used Memory (B)"]) // (1024 * MIB) for card in cards] == [0, 1]


def test_amd_smi_names_the_gpus():
    gpus = monitor("amd-smi static --asic --vram --json")["gpu_data"]
    found = [
        (gpu["asic"]["market_name"], gpu["asic"]["target_graphics_version"], gpu["vram"]["size"]["value"])
        for gpu in gpus
    ]
    assert found == [("AMD Instinct MI300X", "gfx942", 4096)] * 2


def test_amd_smi_sees_memory_in_use():
    gpus = monitor("amd-smi metric --mem-usage --json")["gpu_data"]
    assert [gpu["mem_usage"]["used_vram"]["value"] // 1024 for gpu in gpus] == [0, 1]
