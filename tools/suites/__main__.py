"""Run an outside suite on the emulator, and count its verdicts.

It exits with 1 unless every case passes or skips, some pass, and kernels were dispatched.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tools.suites import llama, rocm, rocr
from tools.suites.emulated import Emulator, Verdict

CHECKOUT = Path(__file__).resolve().parents[2]
_LLAMA = ("llama.cpp-tests", "libggml0-backend-hip")


class Suite(NamedTuple):
    packages: tuple[str, ...]
    run: Callable[[Emulator, int], None]
    sample: int
    too_long: str | None = None  # a pattern for the names of cases; docs/suites.md says why


SUITES = {
    "rocblas": Suite(("librocblas5-tests",), rocm.rocblas, 8),
    "rocrand": Suite(
        ("librocrand1-tests",),
        partial(rocm.programs_in, folder="librocrand1-tests"),
        2,
        "rocrand_mt19937_prng",
    ),
    "rocprim": Suite(
        ("librocprim-tests",),
        partial(rocm.programs_in, folder="librocprim-tests"),
        2,
        "LargeIndices|MergeInplaceTests/12|LookbackReproducibility",
    ),
    "rocwmma": Suite(
        ("librocwmma-tests-validate",),
        rocm.rocwmma,
        30,
        r"^dlrm.*/(6|7|14|15|22|23|30|31)$",
    ),
    "rocrtst": Suite(rocr.PACKAGES, rocr.suite, 1000, "Max_Reference_Count|Queue_CAS_Write_Index_Concurrent"),
    "hipblaslt": Suite(("libhipblaslt1-tests",), rocm.hipblaslt, 100),
    "llama-ops": Suite(_LLAMA, llama.operations, 4),
    "llama-model": Suite(_LLAMA, llama.architecture, 1),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.suites", description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--arch", default="gfx942")
    parser.add_argument("--sample", type=int, metavar="N", help="cases for each function or program")
    parser.add_argument(
        "--patience", type=float, default=300, metavar="S", help="the longest that a case may take"
    )
    parser.add_argument("--dry-run", action="store_true", help="see how many cases pass with no kernel run")
    parser.add_argument(
        "--everything", action="store_true", help="keep the cases that are known to take long"
    )
    parser.add_argument("--in-container", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    suite = SUITES[options.suite]
    if not options.in_container:
        os.chdir(CHECKOUT)
        container = ["containers/run", *(f"--apt={package}" for package in suite.packages)]
        os.execv(container[0], [*container, "python", "-m", "tools.suites", "--in-container", *sys.argv[1:]])

    name = f"{options.suite}-{options.arch}{'-dry-run' * options.dry_run}"
    log = CHECKOUT / "build" / "suites" / f"{name}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_bytes(b"")
    left_out = None if options.everything else suite.too_long
    emulator = Emulator(options.arch, options.dry_run, options.patience, log, left_out)
    start = time.monotonic()
    suite.run(emulator, options.sample or suite.sample)
    good = (Verdict.PASSED, Verdict.SKIPPED, Verdict.LEFT_OUT)
    bad = {case: verdict for case, verdict in emulator.verdicts.items() if verdict not in good}
    for case, verdict in () if options.dry_run else bad.items():
        print(f"{verdict}: {case}")
    print(f"{name}: {emulator.tally()}; {time.monotonic() - start:.0f} s; see {log.relative_to(CHECKOUT)}")
    ran = Verdict.PASSED in emulator.verdicts.values() and emulator.dispatches > 0
    return 0 if ran and not bad else 1


if __name__ == "__main__":
    sys.exit(main())
