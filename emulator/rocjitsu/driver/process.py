"""All that the driver keeps for one process."""

import errno
import threading
from functools import partial
from typing import NamedTuple

from rocjitsu.driver.client.channel import Channel
from rocjitsu.driver.device import ADDRESS_LIMIT
from rocjitsu.driver.drm.gem_handles import GemHandles
from rocjitsu.driver.drm.syncobjs import SyncObjects
from rocjitsu.driver.errors import Refused
from rocjitsu.driver.events import Events
from rocjitsu.driver.machine import Machine
from rocjitsu.driver.memory.buffers import Buffer
from rocjitsu.driver.memory.managed_memory import ManagedMemory
from rocjitsu.driver.memory.process_memory import ProcessMemory
from rocjitsu.gpu.context import Context
from rocjitsu.gpu.kernels import Launcher
from rocjitsu.gpu.queue import Queue

DOORBELL_BYTES = 8
MAX_QUEUES = 1024
RED_ZONE_BYTES = 4096
DOORBELL_PAGE_BYTES = MAX_QUEUES * DOORBELL_BYTES


class OpenQueue(NamedTuple):
    queue: Queue
    buffers: list[Buffer]  # held, since the queue writes to them without looking them up again


class Process:
    """`service` reaches its memory at any time. Whoever changes it holds `lock`."""

    def __init__(self, machine: Machine, service: Channel) -> None:
        self.machine = machine
        self.service = service
        self.lock = threading.Lock()
        self.has_ended = False
        self.memory = ProcessMemory()
        self.syncobjs = {device: SyncObjects() for device in machine.devices}
        self.events = Events(machine.memory, machine.shim)
        self.checker = machine.new_checker()
        self.events.state.red_zone_bytes = RED_ZONE_BYTES if self.checker.ledger else 0
        self.contexts = {
            device: Context(
                device.model, device.gpu_id, service.pid, machine.memory, self.events, self.checker
            )
            for device in machine.devices
        }
        for device, context in self.contexts.items():
            context.gpu_index = device.index
            context.is_held_up = partial(machine.is_held_up, service.pid)
        self.launchers = {
            device: Launcher(machine.shaders, context) for device, context in self.contexts.items()
        }
        self.gems = {device: GemHandles(context.space) for device, context in self.contexts.items()}
        spaces = {context.gpu_id: context.space for context in self.contexts.values()}
        self.managed = ManagedMemory(service, spaces, self.events.state, self.checker.ledger)
        # The runtime's stores to it go unread: the command processor polls the write pointers instead.
        self.doorbell_page = machine.memory.allocate(DOORBELL_PAGE_BYTES, alignment=DOORBELL_PAGE_BYTES)
        self._queues: dict[int, OpenQueue] = {}
        machine.services.add(service)

    def context(self, gpu_id: int) -> Context:
        return self.contexts[self.machine.device(gpu_id)]

    def add_queue(self, queue: Queue) -> int:
        queue_id = next((number for number in range(MAX_QUEUES) if number not in self._queues), None)
        if queue_id is None:
            raise Refused(errno.ENOMEM)
        buffers = [
            buffer
            for at in (queue.ring.start, queue.ring.read_pointer)
            for _, buffer in self.memory.holding(at)
        ]
        self._queues[queue_id] = OpenQueue(queue, [buffer.hold() for buffer in buffers])
        self.machine.processor.add(queue)
        return queue_id

    def queue(self, queue_id: int) -> Queue:
        if queue_id not in self._queues:
            raise Refused(errno.EINVAL)
        return self._queues[queue_id].queue

    def has_work(self) -> bool:
        with self.lock:
            return any(opened.queue.has_work() for opened in self._queues.values())

    def destroy_queue(self, queue_id: int) -> None:
        self.machine.processor.remove(self.queue(queue_id))
        for buffer in self._queues.pop(queue_id).buffers:
            buffer.release()

    def end(self) -> None:
        with self.lock:
            self.has_ended = True
            self.machine.services.discard(self.service)
            for context in self.contexts.values():
                context.is_halted = True
            for opened in self._queues.values():  # one that is busy would keep the others waiting
                opened.queue.interrupt()
            for queue_id in list(self._queues):
                self.destroy_queue(queue_id)
            self.memory.release_all()
            for handles in self.gems.values():
                handles.close_all()
            self.managed.forget(0, ADDRESS_LIMIT)
            self.events.close()
            self.machine.memory.free(self.doorbell_page, DOORBELL_PAGE_BYTES)
            self.machine.dmabufs.release_closed()
