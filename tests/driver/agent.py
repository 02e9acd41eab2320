"""A process under the shim that makes whatever call it is sent. See conftest.py."""

import ctypes
import fcntl
import mmap
import os
import pickle
import sys

LIBC = ctypes.CDLL(None, use_errno=True)
LIBC.mmap.restype = ctypes.c_void_p
LIBC.fopen.restype = ctypes.c_uint64


def ioctl(descriptor, request, argument):
    """The errno, and what became of the argument."""
    changed = bytearray(argument)
    try:
        fcntl.ioctl(descriptor, request, changed)
    except OSError as error:
        return error.errno, bytes(changed)
    return 0, bytes(changed)


def libc(name, *arguments):
    """The result and errno of a function whose arguments are bytes or 64-bit numbers."""
    ctypes.set_errno(0)
    words = [word if isinstance(word, bytes) else ctypes.c_uint64(word) for word in arguments]
    return getattr(LIBC, name)(*words), ctypes.get_errno()


def place(content):
    """The address of new pages that hold `content`."""
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    address, _ = libc("mmap", 0, len(content), access, flags, -1, 0)
    ctypes.memmove(address, content, len(content))
    return address


def read_stream(path):
    """The start of a file, opened as C programs do."""
    stream, _ = libc("fopen", path, b"r")
    return os.read(libc("fileno", stream)[0], 4096)


CALLS = {"ioctl": ioctl, "libc": libc, "place": place, "peek": ctypes.string_at, "read_stream": read_stream}

if __name__ == "__main__":
    while sys.stdin.buffer.peek():
        name, arguments = pickle.load(sys.stdin.buffer)
        try:
            result = (CALLS.get(name) or getattr(os, name))(*arguments)
        except OSError as error:
            result = error
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.flush()
