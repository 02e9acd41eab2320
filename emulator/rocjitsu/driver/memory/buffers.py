"""Buffers in the shared memory, and the dma-buf descriptors by which processes share them.

They stand for the buffer objects of Linux's `amdgpu/amdgpu_object.c` and `amdgpu/amdgpu_dma_buf.c`.
"""

import errno
import fcntl
import os
import threading

from rocjitsu.driver.client.channel import Channel
from rocjitsu.driver.device import Device
from rocjitsu.driver.errors import DriverError
from rocjitsu.memory import memfd
from rocjitsu.memory.address_space import Region
from rocjitsu.memory.shared_memory import SharedMemory


class Buffer:
    """A reference-counted range of the shared memory, which is VRAM or host memory.

    Its creator has the first reference. Handles, mappings, queues and dma-bufs take more with `hold`.
    Creating one fails with ENOMEM.
    """

    def __init__(self, memory: SharedMemory, device: Device, size: int, *, is_vram: bool = False) -> None:
        self.device = device
        self.size = size
        self.is_vram = is_vram
        self.is_fine_grained = False
        self.metadata = b""  # whatever its exporter wants importers to know
        self.ipc_name = b""
        self.ipc_flags = 0
        self._memory = memory
        self._references = 1
        self._lock = threading.Lock()
        if is_vram:
            device.charge_vram(size)
        try:
            self.offset = memory.allocate(size)
        except MemoryError:
            self._refund()
            raise DriverError(errno.ENOMEM) from None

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
        """The whole buffer, as a GPU sees it when it is mapped at `address`."""
        return Region(address, self.size, self._memory.base + self.offset, writable)

    def hold(self) -> "Buffer":
        """Takes a reference. Fails with EINVAL if the buffer has been freed."""
        with self._lock:
            if self._references == 0:  # another process has just freed it
                raise DriverError(errno.EINVAL)
            self._references += 1
        return self

    def release(self) -> None:
        """Drops a reference, and frees the buffer with the last one."""
        with self._lock:
            self._references -= 1
            if self._references == 0:
                self._memory.free(self.offset, self.size)
                self._refund()

    def _refund(self) -> None:
        if self.is_vram:
            self.device.charge_vram(-self.size)


class DmaBufs:
    """The buffers that processes have exported as dma-bufs.

    A dma-buf is an empty file of its buffer's size, known by its inode. The open file that the application
    gets has a lock, which tells when its last copy has been closed.
    """

    def __init__(self) -> None:
        self._open: dict[tuple[int, int], tuple[int, Buffer]] = {}
        self._lock = threading.Lock()

    def export(self, buffer: Buffer, caller: Channel) -> int:
        """Makes a dma-buf of a buffer, and returns its descriptor in the calling process."""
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
            raise DriverError(error.errno or errno.EMFILE) from error

    def find(self, descriptor: int, caller: Channel) -> Buffer:
        """The buffer behind a descriptor of the caller's. Fails with EINVAL if that is no dma-buf."""
        identity = caller.identify(descriptor)
        with self._lock:
            if identity not in self._open:
                raise DriverError(errno.EINVAL)
            return self._open[identity][1]

    def release_closed(self) -> None:
        """Drops the references of the dma-bufs that no process has open any more."""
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
