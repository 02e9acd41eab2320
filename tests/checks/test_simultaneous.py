"""A race is found even if two threads of the host make its accesses at the same moment."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from rocjitsu import direct
from support.clang import TO_CODE_OBJECT

ROUNDS = 200


@pytest.mark.parametrize("kernel", ["both_write", "one_reads"])
def test_no_round_is_missed(kernel):
    source = Path(__file__).with_name("simultaneous.hip")
    command = [*TO_CODE_OBJECT, "--offload-arch=gfx942", "-O2", source, "-o", "-"]
    code = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    program = direct.load(code, check="races", threads=2)
    for _ in range(3):
        arrays = np.zeros(2, np.int64), np.zeros(2 * ROUNDS, np.int32)
        with pytest.raises(direct.KernelFault) as raised:
            program.launch(kernel, *arrays, ROUNDS, grid=2, block=1, timeout=120)
        assert sum(each.count for each in raised.value.findings if "of 4 bytes" in str(each)) >= ROUNDS
