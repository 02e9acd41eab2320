"""Choosing the cases that `make test` runs, when all of them would take too long."""

from functools import partial
from random import Random

from rocjitsu.isa.semantics import DEFINITIONS
from rocjitsu.isa.semantics.dual import name_alone


def covering(population, kinds_of):
    """A seeded sample in which every kind occurs. `kinds_of` gives the kinds that a case belongs to."""
    cases = list(population)
    kinds, covered, chosen = [set(kinds_of(case)) for case in cases], set(), []
    shuffled = Random(0).sample(range(len(cases)), len(cases))
    for index in sorted(shuffled, key=lambda index: -len(kinds[index])):
        if not kinds[index] <= covered:
            covered |= kinds[index]
            chosen.append(index)
    return [cases[index] for index in sorted(chosen)]


def body_of(name):
    """The function that gives an instruction its meaning, which its relatives share."""
    emit = DEFINITIONS[name_alone(name)].emit
    body = emit.keywords.get("body", emit.func)
    while isinstance(body, partial):
        body = body.func
    return getattr(body, "__code__", body)  # closures of one function are one
