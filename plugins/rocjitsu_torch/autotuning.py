"""An emulator's timings say nothing about a real GPU's, and taking them costs thousands of launches."""

import math
from collections.abc import Callable
from typing import Any

from rocjitsu_torch import settings
from rocjitsu_torch.patching import can_set, patch, set_default

_NOT_TRIED = [math.inf] * 3  # Triton's timings are three quantiles

_INDUCTOR_DEFAULTS = {
    "triton.autotune_pointwise": False,
    "deterministic": True,  # which chooses a reduction's blocks by rule
    "dynamic_scale_rblock": False,
    "shape_padding": False,
}


def switch_off_in_inductor(config: Any) -> None:
    """These are only defaults: what the application sets later wins."""
    for path, value in _INDUCTOR_DEFAULTS.items():
        set_default(config, path, value)


def shorten_in_triton(triton: Any) -> None:
    """Make `triton.autotune` take the first configuration that runs, after trying one or all of them."""
    if not all(
        can_set(triton, f"runtime.autotuner.Autotuner.{name}") for name in ("prune_configs", "_bench")
    ):
        return
    tuner = triton.runtime.autotuner.Autotuner
    prune_configs, bench = tuner.prune_configs, tuner._bench

    def start_tuning(self: Any, *arguments: Any) -> Any:
        self.do_bench = _run_once
        self.cache_results = False  # a card must never read these timings, nor we skip a run for a card's
        self.found_configuration = False
        return prune_configs(self, *arguments)

    def try_configuration(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if self.found_configuration and settings.AUTOTUNE == "first":
            return _NOT_TRIED
        timings = bench(self, *arguments, **keywords)
        self.found_configuration |= timings != _NOT_TRIED
        return timings

    patch(tuner, "prune_configs", start_tuning)
    patch(tuner, "_bench", try_configuration)


def _run_once(launch: Callable[[], object], quantiles: tuple[float, ...]) -> list[float]:
    launch()
    return [0.0] * len(quantiles)
