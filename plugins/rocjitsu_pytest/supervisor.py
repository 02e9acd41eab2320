"""Runs pytest, and runs it again for the remaining tests whenever a GPU fault ends it."""

import sys

from rocjitsu_pytest import attempts, children


def main() -> int:
    while True:
        ending = children.run(sys.argv[1:])
        *_, last_logged = {}, *attempts.journal()
        report = attempts.report_owed_by(attempts.NO_WORKER, last_logged)
        if report is None or ending.was_interrupted:
            return ending.status
        attempts.add_to_journal(report)
        print("\nrocjitsu: after that GPU fault, a new pytest takes over the results and goes on", flush=True)


if __name__ == "__main__":
    sys.exit(main())
