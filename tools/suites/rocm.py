"""The suites of ROCm's libraries, as Debian builds them."""

import mmap
import os
import random
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from tools.suites import gtest
from tools.suites.emulated import Emulator, sample

_PROGRAMS = Path("/usr/libexec/rocm")
_ROCBLAS_KERNELS = Path("/usr/lib/x86_64-linux-gnu/rocblas")
_COMPILE_LIBRARY = (
    "g++",
    "-std=c++23",
    "-O3",
    "-shared",
    "-fPIC",
    "-Wall",
    "-Wextra",
    "-Werror",
    "-D__HIP_PLATFORM_AMD__",
)
_HEADER_MARGIN = 16  # a data file starts with one record between two markers
_ROCBLAS_RECORD = 576
_FUNCTION, _CATEGORY = slice(0, 64), slice(128, 192)


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode()


def rocblas(emulator: Emulator, most: int) -> None:
    """`most` of the "quick" cases of each function, leaving out those that only pass bad arguments."""
    header = _ROCBLAS_RECORD + _HEADER_MARGIN
    by_function = defaultdict(list)
    with (
        Path("/usr/share/librocblas5-tests/data/rocblas_gtest.data").open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        tempfile.NamedTemporaryFile() as chosen,
    ):
        for start in range(header, len(data), _ROCBLAS_RECORD):
            record = data[start : start + _CATEGORY.stop]
            if _text(record[_CATEGORY]) == "quick" and not (name := _text(record[_FUNCTION])).endswith(
                "bad_arg"
            ):
                by_function[name].append(start)
        chosen.write(data[:header])
        for name, starts in by_function.items():
            for start in random.Random(name).sample(starts, min(most, len(starts))):
                chosen.write(data[start : start + _ROCBLAS_RECORD])
        chosen.flush()
        command = (_PROGRAMS / "librocblas5-tests" / "rocblas-test", "--data", chosen.name)
        gtest.run_cases(emulator, command, gtest.list_cases(emulator, command))


def programs_in(emulator: Emulator, most: int, *, folder: str) -> None:
    """`most` cases of each of a package's programs."""
    for program in sorted((_PROGRAMS / folder).rglob("*")):
        if (
            program.is_file()
            and os.access(program, os.X_OK)
            and program.name != "run-tests"
            and program.suffix != ".so"
        ):
            gtest.run_cases(emulator, [program], sample(gtest.list_cases(emulator, [program]), most))


def rocwmma(emulator: Emulator, most: int) -> None:
    """Its reference is rocBLAS. Where that has no kernels for the target, it is the host."""
    with tempfile.TemporaryDirectory() as folder:
        if not any(_ROCBLAS_KERNELS.glob(f"*/library/*{emulator.arch}*")):
            source, library = Path(__file__).with_name("host_gemm.cpp"), Path(folder, "host_gemm.so")
            subprocess.run([*_COMPILE_LIBRARY, source, "-lamdhip64", "-o", library], check=True)
            emulator.prefix = ("sh", "-c", 'LD_PRELOAD="$LD_PRELOAD:$0" exec "$@"', library)
        programs_in(emulator, most, folder="librocwmma-tests")


def hipblaslt(emulator: Emulator, most: int) -> None:
    """`most` of the "quick" and "smoke" matrix products."""
    command = [_PROGRAMS / "libhipblaslt1-tests" / "hipblaslt-test"]
    gtest.run_cases(
        emulator, command, sample(gtest.list_cases(emulator, command, "*matmul/quick*:*matmul/smoke*"), most)
    )
