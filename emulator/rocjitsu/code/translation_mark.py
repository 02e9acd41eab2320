"""How a kernel that was translated as it was loaded tells the emulator so.

The runtime takes only code objects for the GPU that it sees. So the object keeps its ELF flags, and each
descriptor has a mark in its reserved bytes. The code of a refused kernel is the reason, as text.
"""

import struct
from collections.abc import Callable
from typing import NamedTuple

from rocjitsu.code.descriptor import DESCRIPTOR_BYTES, RESERVED_OFFSET, KernelDescriptor, entry_offset_in

_MARK = struct.Struct("<8sII")  # a signature, the PC of a refusal and the length of its reason
_SIGNATURE = b"rocjitsu"
_MAX_REASON_BYTES = 4096


class Mark(NamedTuple):
    """The mark of a translated kernel. That of a refused kernel has the reason and the original PC."""

    refusal: str = ""
    pc: int = 0

    @property
    def text(self) -> bytes:
        """The bytes to put at the kernel's entry: the reason, padded to whole dwords."""
        encoded = self.refusal.encode()[:_MAX_REASON_BYTES]
        return encoded + bytes(-len(encoded) % 4)

    def on(self, descriptor: KernelDescriptor) -> KernelDescriptor:
        marked = bytearray(bytes(descriptor))
        _MARK.pack_into(marked, RESERVED_OFFSET, _SIGNATURE, self.pc, len(self.text))
        return KernelDescriptor.parse(bytes(marked), descriptor.target)


def read_mark(read: Callable[[int, int], bytes], descriptor: int) -> Mark | None:
    """The mark of the descriptor at an address, if it has one. `read(address, size)` gives GPU memory."""
    data = read(descriptor, DESCRIPTOR_BYTES)
    signature, pc, length = _MARK.unpack_from(data, RESERVED_OFFSET)
    if signature != _SIGNATURE:
        return None
    entry = descriptor + entry_offset_in(data)
    text = read(entry, min(length, _MAX_REASON_BYTES)) if length else b""
    return Mark(text.rstrip(b"\0").decode(errors="replace"), pc)
