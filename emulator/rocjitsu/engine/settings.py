"""The engine's one environment variable. Those who make an `Engine` or another fast path read it."""

import os

# Executions of a handler. A faster one saves some nanoseconds each time and compiles for some
# milliseconds, which this run may not win back; but later runs only load the result.
WORTH_COMPILING = 100_000
_BRIEF_PROFILE = 100


def wants_fast_paths() -> bool:
    """ROCJITSU_FAST_PATHS=0 asks for the reference paths alone."""
    return _setting() != "0"


def promotion_threshold() -> int:
    """ROCJITSU_FAST_PATHS=eager compiles every block into traces at once, and `early` after a few runs."""
    return {"eager": 0, "early": _BRIEF_PROFILE}.get(_setting(), WORTH_COMPILING)


def _setting() -> str:
    return os.environ.get("ROCJITSU_FAST_PATHS", "").strip().lower()
