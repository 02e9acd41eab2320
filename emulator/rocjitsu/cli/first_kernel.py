"""The application that `rocjitsu doctor` runs: it compiles a kernel with hiprtc, runs it and checks it."""

import ctypes
import os
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

from rocjitsu.runtime.installation import HIP_VARIABLE, library_in

_SOURCE = b"""
extern "C" __global__ void add_squares(int *values) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] += i * i;
}
"""
_WORKGROUPS = 4
_WORKGROUP_SIZE = 128
_COUNT = _WORKGROUPS * _WORKGROUP_SIZE


def _call(library: ctypes.CDLL, function: str, *arguments: object) -> None:
    if status := getattr(library, function)(*arguments):
        sys.exit(f"{function} failed with error {status}")


def _compile(hiprtc: ctypes.CDLL, arch: str) -> ctypes.Array[ctypes.c_char]:
    program, size = c_void_p(), c_size_t()
    _call(hiprtc, "hiprtcCreateProgram", byref(program), _SOURCE, b"first_kernel.hip", 0, None, None)
    _call(hiprtc, "hiprtcCompileProgram", program, 1, byref(c_char_p(f"--offload-arch={arch}".encode())))
    _call(hiprtc, "hiprtcGetCodeSize", program, byref(size))
    code = ctypes.create_string_buffer(size.value)
    _call(hiprtc, "hiprtcGetCode", program, code)
    return code


def _launch(hip: ctypes.CDLL, code: ctypes.Array[ctypes.c_char], initial: range) -> list[int]:
    module, kernel, on_device = c_void_p(), c_void_p(), c_void_p()
    on_host = (c_int * _COUNT)(*initial)
    size = c_size_t(ctypes.sizeof(on_host))
    _call(hip, "hipModuleLoadData", byref(module), code)
    _call(hip, "hipModuleGetFunction", byref(kernel), module, b"add_squares")
    _call(hip, "hipMalloc", byref(on_device), size)
    _call(hip, "hipMemcpyHtoD", on_device, on_host, size)
    arguments = (c_void_p * 1)(ctypes.addressof(on_device))
    grid, workgroup = (_WORKGROUPS, 1, 1), (_WORKGROUP_SIZE, 1, 1)
    _call(hip, "hipModuleLaunchKernel", kernel, *grid, *workgroup, 0, None, arguments, None)
    _call(hip, "hipMemcpyDtoH", on_host, on_device, size)
    return list(on_host)


def main() -> None:
    hip_path = Path(os.environ[HIP_VARIABLE])
    hip = ctypes.CDLL(str(hip_path))
    _call(hip, "hipInit", 0)
    hiprtc = ctypes.CDLL(str(library_in(hip_path.parent, "hiprtc") or hip_path))
    initial = range(-_COUNT, 0)
    results = _launch(hip, _compile(hiprtc, os.environ["ROCJITSU_ARCH"]), initial)
    if wrong := sum(results[i] != initial[i] + i * i for i in range(_COUNT)):
        sys.exit(f"{wrong} of {_COUNT} results are wrong")


if __name__ == "__main__":
    main()
