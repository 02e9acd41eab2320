"""The engine's one environment variable. Those who make an `Engine` or another fast path read it."""

import os

# Executions of a handler. A faster one saves some nanoseconds each time and compiles for some
# milliseconds, which this run may not win back; but later runs only load the result.
WORTH_COMPILING = 100_000


def wants_fast_paths() -> bool:
    """ROCJITSU_FAST_PATHS=0 asks for the reference paths alone."""
    return _setting() != "0"


def promotion_threshold() -> int:
    """ROCJITSU_FAST_PATHS=eager has every block compiled into traces before it first runs."""
    return 0 if _setting() == "eager" else WORTH_COMPILING


def _setting() -> str:
    return os.environ.get("ROCJITSU_FAST_PATHS", "").strip().lower()
