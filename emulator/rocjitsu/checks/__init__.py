"""Finds the bugs that hardware hides. Each check is a plugin: see `engine.instrumentation`."""

CHECKS = ("memory", "races", "hazards")


def parse_checks(given: str) -> frozenset[str]:
    """Raises ValueError unless it is `all`, `none` or a list of checks."""
    names = {name.strip().lower() for name in given.split(",")} - {""}
    if not names or not names <= {*CHECKS, "all", "none"}:
        raise ValueError(f"{given!r} is not a list of checks; the known ones are {', '.join(CHECKS)} and all")
    return frozenset(CHECKS if "all" in names else names - {"none"})
