"""rocrtst, ROCr's own suite. Debian's package asks for a libamd-smi that is gone, so it is only unpacked."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

from tools.suites import gtest
from tools.suites.emulated import Emulator, sample

PACKAGES = ("libamd-smi-dev", "libhwloc15")

_PACKAGE = "libhsa-runtime64-tests"
_SMI, _SMI_ASKED_FOR = "/usr/lib/x86_64-linux-gnu/libamd_smi.so", "libamd_smi.so.26"
_ALL_BUT_BENCHMARKS = "*-rocrtstPerf.*"


def suite(emulator: Emulator, most: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["apt-get", "download", "-qq", f"{_PACKAGE}/experimental"], cwd=folder, check=True)
        subprocess.run(["dpkg", "--extract", *Path(folder).glob("*.deb"), folder], check=True)
        Path(folder, _SMI_ASKED_FOR).symlink_to(_SMI)
        programs = Path(folder, "usr/libexec/rocm", _PACKAGE)
        os.environ.update(LD_LIBRARY_PATH=folder, ROCRTST_KERNELS_PATH=str(programs))
        command = [programs / "rocrtst64"]
        with contextlib.chdir(programs / emulator.arch):
            cases = sample(gtest.list_cases(emulator, command, _ALL_BUT_BENCHMARKS), most)
            gtest.run_cases(emulator, command, cases, per_process=1)  # some leave the runtime broken
