"""The features of each target that LLVM can be asked about."""

import re
import struct

import pytest

from rocjitsu.code.processors import flags_for
from rocjitsu.isa.targets import TARGETS
from support.running import execute

KERNELS = """
__attribute__((amdgpu_kernel)) void small(void) {}
__attribute__((amdgpu_kernel)) void large(void) { __asm__ volatile("" ::: "v143"); }
"""
ELF_FLAGS = struct.Struct("<48xI")


def clang(target, *flags):
    command = ("clang-22", "--target=amdgcn-amd-amdhsa", f"-mcpu={target.name}", "-nogpulib", "-O2")
    return execute(*command, *flags, "-x", "c", "-", input=KERNELS).stdout


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_waves_and_registers_give_llvms_occupancy(target):
    assembly = clang(target, "-S", "-o", "-")
    occupancies = [int(each) for each in re.findall(r"; Occupancy: (\d+)", assembly)]
    assert occupancies == [target.max_waves_per_simd, target.total_vgprs // 144]
    assert f".wavefront_size: {target.lanes}" in assembly


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_xnack_and_ecc_are_in_the_flags_as_llvm_has_them(target, tmp_path):
    clang(target, "-c", "-o", tmp_path / "code.o")
    assert ELF_FLAGS.unpack_from((tmp_path / "code.o").read_bytes()) == (flags_for(target),)
