"""The engine's one environment variable. Those who make an `Engine` or another fast path read it."""

import os


def wants_fast_paths() -> bool:
    """ROCJITSU_FAST_PATHS=0 asks for the reference paths alone."""
    return os.environ.get("ROCJITSU_FAST_PATHS") != "0"
