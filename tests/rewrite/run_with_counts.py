"""`rocjitsu-run`, whose report also says how often the emulator ran each PC of each kernel."""

from collections import Counter

from rocjitsu.cli import run
from rocjitsu.cli.launcher import report

usual_entry = report._kernel_entry


def entry_with_runs(kernel, checks):
    runs = sum((counts.by_pc() for counts in checks.counts[kernel.name]), Counter())
    return usual_entry(kernel, checks) | {"runs": runs}


report._kernel_entry = entry_with_runs
run.main()
