"""Switches on the plugins that run inside the application."""

import os
import shutil
from collections.abc import Mapping

import rocjitsu_torch
import rocjitsu_vllm
from rocjitsu.host import cache

# What the application compiles for itself joins our cache, so that CI has one folder to keep.
_CACHES = {"TRITON_CACHE_DIR": "triton", "TORCHINDUCTOR_CACHE_DIR": "inductor"}
_FREE_BYTES_NEEDED = 64 << 20

# Otherwise MIOpen runs and times all of its kernels for each new shape of convolution.
_DEFAULTS = {"MIOPEN_FIND_MODE": "FAST"}


def environment(inherited: Mapping[str, str]) -> dict[str, str]:
    """The variables that make every Python below rocjitsu-run load the plugins when it imports torch or vLLM.

    Only each plugin's `startup` folder joins the path, so that a Python of another environment sees
    none of our dependencies.
    """
    ours = [os.path.join(plugin.__path__[0], "startup") for plugin in (rocjitsu_torch, rocjitsu_vllm)]
    path = inherited.get("PYTHONPATH")
    others = [entry for entry in path.split(os.pathsep) if entry not in ours] if path else []
    defaults = {name: inherited.get(name, value) for name, value in _DEFAULTS.items()}
    return {"PYTHONPATH": os.pathsep.join([*ours, *others]), **defaults, **_caches(inherited)}


def _caches(inherited: Mapping[str, str]) -> dict[str, str]:
    """The variables that put Triton's and Inductor's caches in ours, unless ours is full or read-only."""
    parent = cache.root() / "torch"
    nearest = next(folder for folder in (parent, *parent.parents) if os.path.exists(folder))
    if (
        not os.access(nearest, os.W_OK)
        or not nearest.is_dir()
        or shutil.disk_usage(nearest).free < _FREE_BYTES_NEEDED
    ):
        return {}
    # Triton keeps what CC has built, and would give a sanitizer's work to a run that has none.
    suffix = f"-{cache.fingerprint(compiler)}" if (compiler := inherited.get("CC")) else ""
    return {name: inherited.get(name, str(parent / (folder + suffix))) for name, folder in _CACHES.items()}
