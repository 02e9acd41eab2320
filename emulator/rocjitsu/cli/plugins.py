"""Switches on the plugins that run inside the application."""

import os
from collections.abc import Mapping

import rocjitsu_torch
import rocjitsu_vllm
from rocjitsu import cache

# What the application compiles for itself joins our cache, so that CI has one folder to keep.
_CACHES = {"TRITON_CACHE_DIR": "triton", "TORCHINDUCTOR_CACHE_DIR": "inductor"}


def environment(inherited: Mapping[str, str]) -> dict[str, str]:
    """The variables that make every Python below rocjitsu-run load the plugins when it imports torch or vLLM.

    Only each plugin's `startup` folder joins the path, so that a Python of another environment sees
    none of our dependencies.
    """
    ours = [os.path.join(plugin.__path__[0], "startup") for plugin in (rocjitsu_torch, rocjitsu_vllm)]
    path = inherited.get("PYTHONPATH")
    others = [entry for entry in path.split(os.pathsep) if entry not in ours] if path else []
    caches = {
        name: inherited.get(name, str(cache.root() / "torch" / folder)) for name, folder in _CACHES.items()
    }
    return {"PYTHONPATH": os.pathsep.join([*ours, *others]), **caches}
