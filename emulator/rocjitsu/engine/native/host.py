"""The processor that generated code runs on."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

_REQUIRED = {"avx2", "fma", "f16c", "bmi2"}
_WIDE = {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}


class UnsupportedHost(RuntimeError):
    """The processor lacks instructions that generated code needs."""


class HostCpu(NamedTuple):
    """A processor to compile for."""

    cpu: str  # LLVM's name for it, or "native"
    vector_bits: int
    identity: str = ""  # tells apart the processors that "native" may stand for


AVX2 = HostCpu("x86-64-v3", 256)


@cache
def this_host() -> HostCpu:
    with Path("/proc/cpuinfo").open() as lines:
        facts = {}
        for line in iter(lines.readline, "\n"):
            name, _, value = line.partition(":")
            if not name:
                break
            facts[name.strip()] = value.strip()
    flags = set(facts.get("flags", "").split())
    if missing := ", ".join(sorted(_REQUIRED - flags)):
        raise UnsupportedHost(f"an x86-64 processor with AVX2 is needed, and this one lacks {missing}")
    identity = " ".join(facts.get(name, "") for name in ("vendor_id", "cpu family", "model", "flags"))
    return HostCpu("native", 512 if flags >= _WIDE else 256, identity)
