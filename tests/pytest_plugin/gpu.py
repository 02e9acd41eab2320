"""HIP for the suites that test_plugin.py writes. They find the kernels in $KERNELS/TARGET.co."""

import ctypes
import os
from ctypes import byref, c_int, c_size_t, c_void_p

hip = ctypes.CDLL(os.environ["ROCJITSU_INTERNAL_HIP_LIBRARY"])
TARGET = os.environ["ROCJITSU_ARCH"]


def call(function, *arguments):
    status = getattr(hip, function)(*arguments)
    assert status == 0, f"{function} gave error {status}"


def allocate(size):
    address = c_void_p()
    call("hipMalloc", byref(address), c_size_t(size))
    return address.value


def launch(name, address):
    kernel, argument = c_void_p(), c_void_p(address)
    call("hipModuleGetFunction", byref(kernel), module, name.encode())
    arguments = (c_void_p * 1)(ctypes.addressof(argument))
    call("hipModuleLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)


def works():
    address, value = allocate(4), c_int()
    launch("store", address)
    call("hipMemcpyDtoH", byref(value), c_void_p(address), c_size_t(4))
    assert value.value == 42


def fault():
    launch("store", 0xDEAD0000)
    call("hipDeviceSynchronize")


def fault_later():
    launch("dawdle_and_store", 0xDEAD0000)


def overrun():
    launch("store", allocate(4) + 4)


module = c_void_p()
call("hipInit", 0)
call("hipModuleLoad", byref(module), f"{os.environ['KERNELS']}/{TARGET}.co".encode())
