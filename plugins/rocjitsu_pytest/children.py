"""Running a command in place of this process."""

import ctypes
import os
import signal
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

_PR_SET_PDEATHSIG = 1


class ChildExit(NamedTuple):
    """How a command ended, and whether this process was interrupted meanwhile."""

    status: int  # as a shell has it
    was_interrupted: bool


def run(command: Sequence[str]) -> ChildExit:
    """Runs a command, which gets this process's interrupts and is terminated if this process ends."""
    prctl = ctypes.CDLL(None).prctl
    interrupts = []

    def pass_on(number: int, frame: object) -> None:
        interrupts.append(number)
        if not _is_in_foreground():  # where Ctrl-C has reached the command already
            child.send_signal(number)

    with subprocess.Popen(command, preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)) as child:
        previous = signal.signal(signal.SIGINT, pass_on)
        try:
            status = child.wait()
        finally:
            signal.signal(signal.SIGINT, previous)
    return ChildExit(status if status >= 0 else 128 - status, bool(interrupts))


def _is_in_foreground() -> bool:
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
