"""Answers the requests of the shim."""

import contextlib
import errno
import json
import os
from collections.abc import Callable, Iterator

from rocjitsu.driver.abi import constants
from rocjitsu.driver.client import pages
from rocjitsu.driver.client.channel import Channel, Message, ProcessError
from rocjitsu.driver.drm.ioctls import DRM
from rocjitsu.driver.errors import Refused
from rocjitsu.driver.ioctl import Call
from rocjitsu.driver.kfd import KFD
from rocjitsu.driver.machine import KFD_NODE, Machine
from rocjitsu.driver.process import Process
from rocjitsu.driver.requests import missing_code
from rocjitsu.driver.requests.code_loading import Rewriter, offer_replacement
from rocjitsu.driver.requests.notices import OF_ALLOCATIONS, OF_THE_RUN, Questions
from rocjitsu.memory import memfd
from rocjitsu.memory.shared_memory import round_up


class Requests:
    def __init__(
        self, machine: Machine, on_warning: Callable[[str], None], rewriter: Rewriter | None
    ) -> None:
        self._rewriter = rewriter
        self._machine = machine
        self._on_warning = on_warning
        self._warned_of: set[str] = set()
        self._processes: dict[int, Process] = {}
        self._questions = Questions(machine.activity, self._processes)
        self._handlers = {
            constants.ATTACH: self._attach,
            constants.OPEN: self._open,
            constants.IOCTL: self._ioctl,
            constants.UNMAPPING: self._unmapping,
            constants.NOTICE: self._notice,
            constants.LOADING_CODE: self._loading_code,
        }

    def serve(self, channel: Channel) -> None:
        """Returns when the connection ends."""
        try:
            while True:
                self._answer(channel, channel.receive())
        except ProcessError:
            return

    def _answer(self, channel: Channel, message: Message) -> None:
        try:
            if message.kind not in self._handlers:
                raise Refused(errno.EINVAL)
            self._handlers[message.kind](channel, message)
        except Refused as refusal:
            if refusal.unsupported:
                self._warn_once(f"the program asked for {refusal.unsupported}, which is not supported")
            channel.answer(-refusal.errno)
        except ProcessError as error:  # mostly a bad pointer in an ioctl's argument
            channel.answer(-(error.errno or errno.EFAULT))

    def _warn_once(self, line: str) -> None:
        if line not in self._warned_of:
            self._warned_of.add(line)
            self._on_warning(line)

    def _attach(self, channel: Channel, message: Message) -> None:
        pages.keep_out_of_core_dumps(channel.pid)
        self._questions.meet(channel.pid)
        process = Process(self._machine, channel)
        name = process.events.offset
        self._processes[name] = process
        try:
            channel.answer(name, descriptor=self._machine.memory.descriptor)
            channel.wait_until_closed()
        finally:
            del self._processes[name]
            process.end()

    def _open(self, channel: Channel, message: Message) -> None:
        node = message.first
        if node != KFD_NODE and node not in self._machine.drm_nodes:
            raise Refused(errno.ENOENT)
        descriptor = self._machine.memory.reopen()
        try:
            os.lseek(descriptor, node, os.SEEK_SET)
            channel.answer(0, descriptor=descriptor)
        finally:
            os.close(descriptor)

    @contextlib.contextmanager
    def _process(self, name: int) -> Iterator[Process]:
        process = self._processes.get(name)
        if process is None:
            raise Refused(errno.ESRCH)
        with process.lock:
            if process.has_ended:
                raise Refused(errno.ESRCH)
            yield process

    def _ioctl(self, channel: Channel, message: Message) -> None:
        machine = self._machine
        if message.second == KFD_NODE:
            table, device = KFD, machine.devices[0]
        elif message.second in machine.drm_nodes:
            table, device = DRM, machine.drm_nodes[message.second]
        else:
            raise Refused(errno.ENXIO)
        with self._process(message.first) as process:
            result = table.call(Call(machine, process, channel, device), message.third, message.payload)
        channel.answer(0, result)

    def _unmapping(self, channel: Channel, message: Message) -> None:
        with self._process(message.first) as process:
            process.managed.forget(message.second, message.second + round_up(message.third))
        channel.answer(0)

    def _loading_code(self, channel: Channel, message: Message) -> None:
        if self._rewriter is None:
            channel.answer(0)
            return
        with self._process(message.first) as process:
            memory = process.service
        offer_replacement(channel, memory, message.second, message.third, self._rewriter)

    def _using_code(self, message: Message, file: str) -> None:
        with self._process(message.third) as process:
            memory = process.service
        model, was_refused = self._machine.devices[0].model, bool(message.second)
        if line := missing_code.explanation(model, memory, message.first, file, was_refused=was_refused):
            self._warn_once(line)

    def _notice(self, channel: Channel, message: Message) -> None:
        kind, _, text = message.payload.decode(errors="replace").partition("\0")
        if kind in OF_THE_RUN:
            OF_THE_RUN[kind](self._machine.activity, text, message.first, message.second)
            channel.answer(0)
        elif kind in OF_ALLOCATIONS:
            with self._process(message.third) as process:
                ledger = process.checker.ledger
                number = ledger and OF_ALLOCATIONS[kind](process, ledger, message.first, message.second)
            channel.answer(int(number or 0))
        elif kind == "using-code":
            self._using_code(message, text)
            channel.answer(0)
        elif kind in self._questions.answers:
            with open(memfd.create("rocjitsu-answer"), "w") as answer:
                json.dump(self._questions.answers[kind](message.first, message.second), answer)
                answer.seek(0)
                channel.answer(0, descriptor=answer.fileno())
        else:
            raise Refused(errno.EINVAL, f"a notice of kind {kind!r}")
