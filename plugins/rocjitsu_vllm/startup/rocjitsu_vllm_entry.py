"""The plugin's entry point, for a Python that need not have rocjitsu installed.

vLLM is often kept in an environment of its own: through numba, it pins an older llvmlite than the emulator's.
"""

import importlib.util
import sys
from importlib.machinery import PathFinder
from pathlib import Path


def choose_platform() -> str:
    spec = PathFinder.find_spec("rocjitsu_vllm", [str(Path(__file__).parents[2])])
    assert spec and spec.loader
    spec.loader.exec_module(sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec)))
    from rocjitsu_vllm import activation

    return activation.activate()
