"""Tables that map ioctl numbers to their handlers.

They follow `kfd_ioctl` in Linux's `amdkfd/kfd_chardev.c`, and `drm_ioctl` in Linux's `drm_ioctl.c`.
"""

import errno
from collections.abc import Callable
from typing import NamedTuple

from rocjitsu.driver.abi import Struct, ffi
from rocjitsu.driver.client.channel import Channel
from rocjitsu.driver.device import Device
from rocjitsu.driver.errors import DriverError
from rocjitsu.driver.state.driver import Driver
from rocjitsu.driver.state.process import KfdProcess


class IoctlCall(NamedTuple):
    """Who makes an ioctl, and on which device node."""

    driver: Driver
    process: KfdProcess
    caller: Channel  # the calling thread, which serves requests until it has its answer
    node: Device  # whose DRM node was called; for KFD, the first GPU


# A handler changes its argument in place, or raises DriverError.
Handler = Callable[[IoctlCall, Struct], None]


class IoctlEntry(NamedTuple):
    """An ioctl's handler, and the C type and size of its argument."""

    name: str  # as in the kernel's headers, less the prefix
    handler: Handler
    c_type: str
    size: int


class IoctlTable:
    """The ioctls of one kind of device node. `letter` is the type field of their request codes."""

    def __init__(self, name: str, letter: str) -> None:
        self.entries: dict[int, IoctlEntry] = {}
        self._name = name
        self._letter = ord(letter)

    def add(self, number: int, name: str, c_type: str, handler: Handler) -> None:
        self.entries[number] = IoctlEntry(name, handler, c_type, ffi.sizeof(c_type))

    def handles(self, number: int, c_type: str) -> Callable[[Handler], Handler]:
        """Registers a handler for an ioctl number. The function must be named after the ioctl."""

        def register(handler: Handler) -> Handler:
            self.add(number, handler.__name__, c_type, handler)
            return handler

        return register

    def call(self, call: IoctlCall, request: int, argument: bytes) -> bytes:
        """Runs the handler for a request code, and returns the argument as the handler left it.

        Structs grow from version to version. So, as in the kernel, the size in the code is ignored and a
        short argument is padded with zeros. An ioctl of another type fails with ENOTTY, and an unknown one
        with EINVAL.
        """
        letter, number = (request >> 8) & 0xFF, request & 0xFF
        if letter != self._letter:
            raise DriverError(errno.ENOTTY)
        if number not in self.entries:
            raise DriverError(errno.EINVAL, f"{self._name} ioctl {number:#04x}")
        _, handler, c_type, size = self.entries[number]
        padded = bytearray(argument.ljust(size, b"\0"))
        handler(call, ffi.from_buffer(f"{c_type} *", padded))
        return bytes(padded[: len(argument)])
