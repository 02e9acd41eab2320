"""Runs pytest, and runs it again for the remaining tests whenever a GPU fault ends it."""

import sys

from rocjitsu_pytest import children, journal


def main() -> int:
    while True:
        outcome = children.run(sys.argv[1:])
        logged = journal.read()
        report = journal.missing_report(journal.NO_WORKER, logged[-1] if logged else {})
        if report is None or outcome.was_interrupted:
            return outcome.status
        journal.append(report)
        print("\nrocjitsu: after that GPU fault, a new pytest takes over the results and goes on", flush=True)


if __name__ == "__main__":
    sys.exit(main())
