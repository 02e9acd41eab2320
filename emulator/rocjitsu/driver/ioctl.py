"""Tables that map ioctl numbers to their handlers."""

import errno
from collections.abc import Callable
from typing import NamedTuple

from rocjitsu.driver.abi import Struct, ffi
from rocjitsu.driver.client.channel import Channel
from rocjitsu.driver.device import Device
from rocjitsu.driver.errors import Refused
from rocjitsu.driver.machine import Machine
from rocjitsu.driver.process import Process


class Call(NamedTuple):
    machine: Machine
    process: Process
    caller: Channel  # the calling thread, which serves requests until it has its answer
    node: Device  # whose DRM node was called; for KFD, the first GPU


# A handler changes its argument in place, or raises Refused.
Handler = Callable[[Call, Struct], None]


class Entry(NamedTuple):
    name: str  # as in the kernel's headers, less the prefix
    handler: Handler
    c_type: str
    size: int


class IoctlTable:
    def __init__(self, name: str, letter: str) -> None:
        self.entries: dict[int, Entry] = {}
        self._name = name
        self._letter = ord(letter)

    def add(self, number: int, name: str, c_type: str, handler: Handler) -> None:
        self.entries[number] = Entry(name, handler, c_type, ffi.sizeof(c_type))

    def handles(self, number: int, c_type: str) -> Callable[[Handler], Handler]:
        """Decorates a handler that has its ioctl's name."""

        def register(handler: Handler) -> Handler:
            self.add(number, handler.__name__, c_type, handler)
            return handler

        return register

    def call(self, call: Call, request: int, argument: bytes) -> bytes:
        """Structs grow from version to version. So, as in the kernel, only the number counts, and an
        argument that is too short is padded with zeros."""
        letter, number = request >> 8 & 0xFF, request & 0xFF
        if letter != self._letter:
            raise Refused(errno.ENOTTY)
        if number not in self.entries:
            raise Refused(errno.EINVAL, f"{self._name} ioctl {number:#04x}")
        _, handler, c_type, size = self.entries[number]
        padded = bytearray(argument.ljust(size, b"\0"))
        handler(call, ffi.from_buffer(f"{c_type} *", padded))
        return bytes(padded[: len(argument)])
