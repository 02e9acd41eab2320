"""The HIP programs in hip/programs, each of which is a set of tiny cases."""

import os
import re
from pathlib import Path

from support.hipcc import compile_hip

# The long forms of some tests take minutes.
IS_THOROUGH = bool(os.environ.get("THOROUGH"))

_PROGRAMS = Path(__file__).resolve().parents[1] / "hip" / "programs"


def cases_of(program):
    return re.findall(r"^CASE\((\w+)\)", (_PROGRAMS / f"{program}.hip").read_text(), re.MULTILINE)


def built(program, arch="gfx942"):
    return compile_hip(_PROGRAMS / f"{program}.hip", "-lhiprtc", arch=arch)
