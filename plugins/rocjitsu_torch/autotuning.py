"""An emulator's timings say nothing about a real GPU's, and taking them costs thousands of launches."""

import math
from collections.abc import Callable
from typing import Any

_NOT_TRIED = [math.inf] * 3  # Triton's timings are three quantiles


def switch_off_in_inductor(config: Any) -> None:
    """These are only defaults: what the application sets later wins."""
    config.triton.autotune_pointwise = False
    config.deterministic = True  # which chooses a reduction's blocks by rule
    config.dynamic_scale_rblock = False
    config.shape_padding = False


def shorten_in_triton(triton: Any) -> None:
    """Make `triton.autotune` take the first configuration that runs."""
    tuner = triton.runtime.autotuner.Autotuner
    prune_configs, bench = tuner.prune_configs, tuner._bench

    def start_tuning(self: Any, *arguments: Any) -> Any:
        self.do_bench = _run_once
        self.found_configuration = False
        return prune_configs(self, *arguments)

    def try_configuration(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if self.found_configuration:
            return _NOT_TRIED
        timings = bench(self, *arguments, **keywords)
        self.found_configuration = timings != _NOT_TRIED
        return timings

    tuner.prune_configs, tuner._bench = start_tuning, try_configuration


def _run_once(launch: Callable[[], object], quantiles: tuple[float, ...]) -> list[float]:
    launch()
    return [0.0] * len(quantiles)
