"""How a kernel that was translated as it was loaded tells the emulator so.

The runtime takes only code objects for the GPU that it sees. So the object keeps its ELF flags, and each
descriptor has a mark in its reserved bytes. The code of a refused kernel is the reason, as text.
"""

import struct
from collections.abc import Callable
from typing import NamedTuple

from rocjitsu.code.descriptor import DESCRIPTOR_BYTES, KernelDescriptor

_MARK, _MARK_AT = struct.Struct("<8sII"), 24  # a signature, the PC of a refusal and the length of its reason
_SIGNATURE = b"rocjitsu"
_MAX_REASON_BYTES = 4096


class Mark(NamedTuple):
    refusal: str = ""
    pc: int = 0

    @property
    def text(self) -> bytes:
        """What stands at the kernel's entry, in whole dwords."""
        encoded = self.refusal.encode()[:_MAX_REASON_BYTES]
        return encoded + bytes(-len(encoded) % 4)

    def on(self, descriptor: bytes) -> bytes:
        marked = bytearray(descriptor)
        _MARK.pack_into(marked, _MARK_AT, _SIGNATURE, self.pc, len(self.text))
        return bytes(marked)


def read_mark(read: Callable[[int, int], bytes], descriptor: int) -> Mark | None:
    """`read(address, size)` gives GPU memory."""
    data = read(descriptor, DESCRIPTOR_BYTES)
    signature, pc, length = _MARK.unpack_from(data, _MARK_AT)
    if signature != _SIGNATURE:
        return None
    entry = descriptor + KernelDescriptor.parse(data).entry_offset
    text = read(entry, min(length, _MAX_REASON_BYTES)) if length else b""
    return Mark(text.rstrip(b"\0").decode(errors="replace"), pc)
