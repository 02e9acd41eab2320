"""The table of meanings.

A signature is `RESULTS = SOURCES`. Besides number types, a result may be `scc` or `mask`, and a source
may be `mask`, `scc`, `vcc`, `lane`, or `old:TYPE` for what the destination held. A function gives its
result before it is wrapped or rounded, or None where the manuals leave it open.
"""

from collections.abc import Callable
from typing import NamedTuple


class Meaning(NamedTuple):
    """What the manuals say that an instruction computes."""

    results: list[str]
    sources: list[str]
    function: Callable
    saturates: bool = False  # whether clamp acts on its integer result
    rectifies: bool = False  # whether clamp makes a negative integer result zero
    ulps: int = 0  # the error that the manual allows
    needs_exact_inputs: bool = False  # as the manual does not say how it rounds on the way


MEANINGS = {}


def means(names, signature, function, over="", **traits):
    """Add meanings to the table. In names and signature, {t} is each type in `over` and {n} its width."""
    for kind in over.split() or [""]:
        spelling = {"t": kind, "n": kind.lstrip("uif")}
        results, sources = signature.format(**spelling).split("=")
        for name in names.format(**spelling).split():
            assert name not in MEANINGS, name
            MEANINGS[name] = Meaning(results.split(), sources.split(), function, **traits)


def each(function):
    """A function that applies another to every element of packed operands."""
    return lambda *operands: [function(*elements) for elements in zip(*operands, strict=True)]
