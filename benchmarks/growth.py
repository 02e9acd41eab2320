"""Makes many of one thing through HIP, uses and frees them, and prints the CPU time that the emulator took.

Run it as: rocjitsu-run python benchmarks/growth.py KIND COUNT FOLDER
"""

import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_void_p
from pathlib import Path

HIP = ctypes.CDLL(os.environ["ROCJITSU_INTERNAL_HIP_LIBRARY"])
PAGE = c_size_t(4096)
LARGE = c_size_t(2 << 20)  # smaller device allocations share the runtime's blocks, and never reach the driver
KERNEL = "kernel void k{0}(global int *total) {{ *total += {0} + 1; }}\n"


def call(function: str, *arguments: object) -> None:
    if status := getattr(HIP, function)(*arguments):
        sys.exit(f"{function} failed with error {status}")


def make(function: str, *arguments: object) -> c_void_p:
    call(function, byref(made := c_void_p()), *arguments)
    return made


class Workload:
    def __init__(self, count: int, folder: Path, kernels: int) -> None:
        self.count, self.expected = count, 0
        source = "".join(map(KERNEL.format, range(kernels)))
        target = ("-target", "amdgcn-amd-amdhsa", f"-mcpu={os.environ['ROCJITSU_ARCH']}", "-nogpulib")
        compiler = ("clang-22", "-xcl", "-O1", *target, "-", "-o", folder / "kernels")
        subprocess.run(compiler, input=source, text=True, check=True)
        self.code = (folder / "kernels").read_bytes()
        self.total = make("hipMalloc", PAGE)
        call("hipMemset", self.total, 0, PAGE)
        self.module = make("hipModuleLoadData", self.code)
        self.launch(self.module, 0)

    def launch(self, module: c_void_p, number: int, stream: c_void_p | None = None) -> None:
        function = make("hipModuleGetFunction", module, b"k%d" % number)
        arguments = (c_void_p * 1)(ctypes.addressof(self.total))
        call("hipModuleLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, None)
        call("hipStreamSynchronize", stream)
        self.expected += number + 1

    def check(self) -> None:
        call("hipMemcpyDtoH", byref(total := c_int()), self.total, c_size_t(4))
        if total.value != self.expected:
            sys.exit(f"the kernels added {total.value}, not {self.expected}")

    def cycle(self, begin: Callable[[int], c_void_p], end: Callable[[c_void_p], None]) -> None:
        """A kernel runs after each one is made. Every second one goes first, which leaves gaps."""
        things = []
        for number in range(self.count):
            things.append(begin(number))
            self.launch(self.module, 0)
        for thing in things[::2] + things[1::2]:
            end(thing)


def kernels(job: Workload) -> None:
    for number in range(job.count):
        job.launch(job.module, number)


def modules(job: Workload) -> None:
    def load(_: int) -> c_void_p:
        job.launch(module := make("hipModuleLoadData", job.code), 0)
        return module

    job.cycle(load, lambda module: call("hipModuleUnload", module))


def streams(job: Workload) -> None:
    def create(_: int) -> c_void_p:
        job.launch(job.module, 0, stream := make("hipStreamCreateWithFlags", 1))
        return stream

    job.cycle(create, lambda stream: call("hipStreamDestroy", stream))


def device_allocations(job: Workload) -> None:
    job.cycle(lambda _: make("hipMalloc", LARGE), lambda memory: call("hipFree", memory))


def pinned_allocations(job: Workload) -> None:
    job.cycle(lambda _: make("hipHostMalloc", PAGE, 0), lambda memory: call("hipHostFree", memory))


def managed_allocations(job: Workload) -> None:
    job.cycle(lambda _: make("hipMallocManaged", PAGE, 1), lambda memory: call("hipFree", memory))


def mappings(job: Workload) -> None:
    pinned, on_device, read_and_write = 1, 1, 3
    properties, access = (c_int * 8)(pinned, 0, on_device), (c_int * 3)(on_device, 0, read_and_write)

    def create(_: int) -> c_void_p:
        address = make("hipMemAddressReserve", PAGE, c_size_t(0), None, c_size_t(0))
        handle = make("hipMemCreate", PAGE, properties, c_size_t(0))
        call("hipMemMap", address, PAGE, c_size_t(0), handle, c_size_t(0))
        call("hipMemSetAccess", address, PAGE, access, c_size_t(1))
        call("hipMemRelease", handle)
        return address

    job.cycle(create, lambda address: call("hipMemUnmap", address, PAGE))


def registrations(job: Workload) -> None:
    memory = ctypes.create_string_buffer(2 * PAGE.value * job.count)

    def register(number: int) -> c_void_p:
        call(
            "hipHostRegister",
            address := c_void_p(ctypes.addressof(memory) + 2 * PAGE.value * number),
            PAGE,
            0,
        )
        return address

    job.cycle(register, lambda address: call("hipHostUnregister", address))


KINDS = (
    kernels,
    modules,
    streams,
    device_allocations,
    pinned_allocations,
    managed_allocations,
    mappings,
    registrations,
)


def main() -> None:
    work, count = {kind.__name__: kind for kind in KINDS}[sys.argv[1]], int(sys.argv[2])
    job = Workload(count, Path(sys.argv[3]), kernels=count if work is kernels else 1)
    ctypes.CDLL(None).clock_getcpuclockid(os.getppid(), byref(emulator_clock := c_int()))
    start = time.clock_gettime(emulator_clock.value)
    work(job)
    job.check()
    print(time.clock_gettime(emulator_clock.value) - start)


if __name__ == "__main__":
    main()
