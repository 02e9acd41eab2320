"""Measures the emulator against the same work on the CPU, and prints medians as a Markdown table.

Run it as: containers/run python benchmarks/run.py [SECTION...]
A section that needs more in the container says what.
"""

import argparse
import statistics
import sys
from collections import defaultdict

from measuring import emulators
from measuring.emulators import Emulator
from measuring.processes import CommandFailed
from measuring.sections import SECTIONS, Section

LAST_RELEASE = "538b9a6"

Samples = dict[str, dict[Emulator, list[float]]]  # by the label of their row


def measure(section: Section, rivals: list[Emulator], runs: int) -> tuple[Samples, set[Emulator]]:
    """A section's figures, and the emulators on which it failed. Their runs alternate, to share any noise."""
    samples: Samples = defaultdict(lambda: defaultdict(list))
    failed = set()
    for emulator in rivals * runs:
        if emulator in failed:
            continue
        try:
            for label, figure in section.measure(emulator):
                samples[label][emulator].append(figure)
        except CommandFailed as error:
            print(f"{emulator.name}: {error}", file=sys.stderr)
            failed.add(emulator)
    return samples, failed


def cells(figures: list[float]) -> str:
    """The median and the range of one emulator's figures."""
    if not figures:
        return "failed | "
    median, least, most = (f"{float(f'{pick(figures):.3g}'):,g}" for pick in (statistics.median, min, max))
    return f"{median} | {least} to {most}"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}")
    parser.add_argument("--runs", type=int, default=3, help="how many runs each median is taken from")
    parser.add_argument(
        "--against",
        default=LAST_RELEASE,
        metavar="REVISION",
        help="the git revision to measure beside the checkout, or none (default: %(default)s)",
    )
    options = parser.parse_args()
    for name in options.sections:
        if name not in SECTIONS:
            parser.error(f"no section is called {name}")
        if lacking := SECTIONS[name].lacks():
            parser.error(f"the section {name} needs {lacking}")
    return options


def main() -> int:
    options = parse_options()
    try:
        earlier = [] if options.against == "none" else [emulators.of_revision(options.against)]
        rivals = [emulators.of_checkout(), *earlier]
    except CommandFailed as error:
        sys.exit(str(error))
    print("| Measure |", *(f"{emulator.name} | Range |" for emulator in rivals))
    print("|---|" + "--:|--:|" * len(rivals), flush=True)
    status = 0
    for name in options.sections or SECTIONS:
        if lacking := SECTIONS[name].lacks():
            print(f"The section {name} is left out: it needs {lacking}.", file=sys.stderr)
            continue
        samples, failed = measure(SECTIONS[name], rivals, options.runs)
        for label, figures in samples.items():
            print(f"| {label} |", *(f"{cells(figures[emulator])} |" for emulator in rivals), flush=True)
        if failed:
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
