"""Choosing the cases that `make test` runs, when all of them would take too long."""

from random import Random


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
