"""Finds the bugs that hardware hides. Each check is a plugin of `engine.instrumentation`.

    checker.py       gives each kernel the plugins that a run has asked for
    memory/          accesses out of bounds or after a free, and uses of unwritten memory
    races/           accesses of two waves with nothing to order them
    hazards/         registers that are used before the wait for their load
    sync/            barriers and matrix instructions that not all waves or lanes come to
    leaks.py         memory that is never freed; it follows no kernel
    counts.py        instruction counts for the report
    block_counts.py  the counts of `--instrument`
    common/          what the checks share

In each check, `plugin.py` is the Python side, `callbacks.py` writes the native code that runs between a
kernel's instructions, and `state.py` lays out the memory that the two share.
"""

CHECKS = ("memory", "races", "hazards", "sync")
EXTRA_CHECKS = ("leaks",)  # `all` leaves these out, since many correct programs fail them.


def parse_checks(given: str) -> frozenset[str]:
    """The checks that an option names. Raises ValueError unless it is `all`, `none` or a list of checks."""
    names = {name.strip().lower() for name in given.split(",")} - {""}
    if not names or not names <= {*CHECKS, *EXTRA_CHECKS, "all", "none"}:
        known = ", ".join(CHECKS + EXTRA_CHECKS)
        raise ValueError(f"{given!r} is not a list of checks; the known ones are {known} and all")
    return frozenset((names | set(CHECKS) if "all" in names else names) - {"all", "none"})
