"""The HIP programs in hip/programs, each of which is a set of tiny cases."""

import os
import re
from pathlib import Path

import pytest

from support.hipcc import compile_hip

# The long forms of some tests take minutes. A test that depends on this needs the marker `thorough`.
IS_THOROUGH = bool(os.environ.get("THOROUGH"))

_PROGRAMS = Path(__file__).resolve().parents[1] / "hip" / "programs"


def sample_or_all(sample, population):
    """A test's parameters. THOROUGH=1 adds the rest of the population, and only those get its marker."""
    rest = [case for case in population if case not in sample] if IS_THOROUGH else []
    return [*sample, *(pytest.param(case, marks=pytest.mark.thorough) for case in rest)]


def cases_of(program):
    return re.findall(r"^CASE\((\w+)\)", (_PROGRAMS / f"{program}.hip").read_text(), re.MULTILINE)


def built(program, arch="gfx942"):
    return compile_hip(_PROGRAMS / f"{program}.hip", "-lhiprtc", arch=arch)
