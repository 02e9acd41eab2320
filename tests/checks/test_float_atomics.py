"""`--check memory` finds the float atomics that a card drops, and no others."""

from pathlib import Path

import pytest

from rocjitsu.isa.targets import TARGETS
from support.hipcc import compile_hip
from support.running import execute, in_container

SOURCE = Path(__file__).with_name("float_atomics.hip")
ADD = """
define void @add(ptr addrspace(1) %sum) {
  %old = atomicrmw fadd ptr addrspace(1) %sum, float 1.0 syncscope("agent") monotonic,
      !amdgpu.ignore.denormal.mode !{}
  ret void
}
"""


@pytest.mark.parametrize(
    ("arch", "memory", "is_dropped"),
    [
        ("gfx90a", "host", True),
        ("gfx90a", "fine device", True),
        ("gfx90a", "coarse host", False),
        ("gfx90a", "device", False),
        ("gfx942", "host", False),
    ],
)
def test_only_the_hardware_atomic_on_fine_grained_memory_is_found(arch, memory, is_dropped):
    options = ["--check", "memory", "--arch", arch]
    env = {"HSA_FORCE_FINE_GRAIN_PCIE": "1"}  # Without it, a lone card has no fine-grained VRAM.
    run = in_container(compile_hip(SOURCE, arch=arch), memory, options=options, env=env, check=False)
    found = [(each["kind"], "add_unsafely" in each["kernel"]) for each in run.report["findings"]]
    assert (run.status, found) == ((1, [("dropped-atomic", True)]) if is_dropped else (0, [])), run.stderr


@pytest.mark.parametrize("name", TARGETS)
def test_llvm_avoids_the_instruction_on_the_same_targets(name):
    flags = ["-xir", "--target=amdgcn-amd-amdhsa", f"-mcpu={name}", "-nogpulib", "-S", "-o-"]
    assembly = execute("clang-22", *flags, "-", input=ADD).stdout
    assert ("global_atomic_add_f32" in assembly) == TARGETS[name].has_fine_grained_float_atomics
