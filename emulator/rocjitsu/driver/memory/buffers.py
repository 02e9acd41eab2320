"""Buffers in the shared memory, and the dma-buf descriptors by which processes share them."""

import errno
import fcntl
import os
import threading

from rocjitsu.driver.client.channel import Channel
from rocjitsu.driver.device import Device
from rocjitsu.driver.errors import Refused
from rocjitsu.memory import memfd
from rocjitsu.memory.address_space import Region
from rocjitsu.memory.shared_memory import SharedMemory


class Buffer:
    """Lives while something holds it: a handle, a mapping, a queue or a dma-buf. Its maker holds it."""

    def __init__(self, memory: SharedMemory, device: Device, size: int, *, is_vram: bool = False) -> None:
        self.device = device
        self.size = size
        self.is_vram = is_vram
        self.metadata = b""  # whatever its exporter wants importers to know
        self.ipc_name = b""
        self.ipc_flags = 0
        self._memory = memory
        self._holders = 1
        self._lock = threading.Lock()
        if is_vram:
            device.charge_vram(size)
        try:
            self.offset = memory.allocate(size)
        except MemoryError:
            self._refund()
            raise Refused(errno.ENOMEM) from None

    @classmethod
    def adopt(
        cls, memory: SharedMemory, device: Device, caller: Channel, address: int, size: int
    ) -> "Buffer":
        """Move pages that the runtime has just mapped for the GPU into the shared memory."""
        buffer = cls(memory, device, size)
        try:
            caller.remap(address, size, buffer.offset)
        except OSError:
            buffer.release()
            raise
        return buffer

    def region(self, address: int, *, writable: bool) -> Region:
        return Region(address, self.size, self._memory.base + self.offset, writable)

    def hold(self) -> "Buffer":
        with self._lock:
            if self._holders == 0:  # another process has just freed it
                raise Refused(errno.EINVAL)
            self._holders += 1
        return self

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._memory.free(self.offset, self.size)
                self._refund()

    def _refund(self) -> None:
        if self.is_vram:
            self.device.charge_vram(-self.size)


class DmaBufs:
    """A dma-buf is an empty file of its buffer's size, known by its inode.

    The open file that the application gets has a lock, which tells when its last copy has been closed.
    """

    def __init__(self) -> None:
        self._open: dict[tuple[int, int], tuple[int, Buffer]] = {}
        self._lock = threading.Lock()

    def export(self, buffer: Buffer, caller: Channel) -> int:
        """Returns the caller's new descriptor."""
        self.release_closed()
        try:
            with open(memfd.create("rocjitsu-dmabuf"), "rb", buffering=0) as theirs:
                os.ftruncate(theirs.fileno(), buffer.size)
                fcntl.flock(theirs, fcntl.LOCK_EX)
                ours = os.open(f"/proc/self/fd/{theirs.fileno()}", os.O_RDONLY)
                status = os.fstat(ours)
                with self._lock:
                    self._open[status.st_dev, status.st_ino] = ours, buffer.hold()
                return caller.install(theirs.fileno())
        except OSError as error:
            raise Refused(error.errno or errno.EMFILE) from error

    def find(self, descriptor: int, caller: Channel) -> Buffer:
        identity = caller.identify(descriptor)
        with self._lock:
            if identity not in self._open:
                raise Refused(errno.EINVAL)
            return self._open[identity][1]

    def release_closed(self) -> None:
        with self._lock:
            for identity, (ours, buffer) in list(self._open.items()):
                try:
                    fcntl.flock(ours, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                del self._open[identity]
                os.close(ours)
                buffer.release()

    def close(self) -> None:
        for ours, _ in self._open.values():
            os.close(ours)
