"""rocjitsu-run on a terminal, as an independent terminal emulator shows it."""

import contextlib
import os
import pty
import select
import signal
import subprocess
import sys
import termios

import pyte
import pytest

from rocjitsu.cli.launcher.status_line import describe
from rocjitsu.gpu.activity import GpuActivity, RunningKernel
from support.running import HUNG_AFTER_SECONDS, ROCJITSU_RUN, clean_environment, execute

ROWS, COLUMNS = 10, 100

TALK_WHILE_BUSY = r"""
import ctypes, sys
print(*(f"early {i}" for i in range(12)), "unfinished", sep="\n", end="", flush=True)
ctypes.CDLL(None).rocjitsu_notice(b"status", b"compiling \x1b[2J" + b"x" * 150, None, None)
sys.stdin.readline()
print(" line", *(f"late {i}" for i in range(12)), sep="\n", flush=True)
sys.stdin.readline()
"""
COUNT_INTERRUPTS = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGUSR1])
print("ready", flush=True)
while signal.sigwait([signal.SIGINT, signal.SIGUSR1]) == signal.SIGINT:
    print("interrupted", flush=True)
"""


class Terminal:
    """A pseudo-terminal, and the screen that its output draws."""

    def __init__(self, descriptor, process):
        self.descriptor = descriptor
        self.process = process
        self.screen = pyte.HistoryScreen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self.screen)

    def type(self, keys):
        os.write(self.descriptor, keys)

    def wait_for(self, wanted, rows=slice(None)):
        while not any(wanted in row for row in self.screen.display[rows]):
            assert select.select([self.descriptor], [], [], HUNG_AFTER_SECONDS)[0], self.screen.display
            self._stream.feed(os.read(self.descriptor, 4096))

    def lines(self):
        """All that has been shown, including what has scrolled away."""
        past = ["".join(row[column].data for column in range(COLUMNS)) for row in self.screen.history.top]
        return "\n".join(row.rstrip() for row in past + self.screen.display).strip().splitlines()


@contextlib.contextmanager
def terminal_running(*command):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (ROWS, COLUMNS))
    *modes, local_modes, input_speed, output_speed, keys = termios.tcgetattr(theirs)
    quiet = [*modes, local_modes & ~termios.ECHO, input_speed, output_speed, keys]
    termios.tcsetattr(theirs, termios.TCSANOW, quiet)
    environment = clean_environment() | {"TERM": "xterm"}
    process = subprocess.Popen(command, env=environment, preexec_fn=lambda: os.login_tty(theirs))
    os.close(theirs)
    try:
        yield Terminal(ours, process)
    finally:
        process.kill()
        process.wait()
        os.close(ours)


def test_the_status_line_leaves_the_commands_output_whole():
    with terminal_running(ROCJITSU_RUN, sys.executable, "-c", TALK_WHILE_BUSY) as terminal:
        terminal.wait_for("compiling")
        terminal.type(b"\n")
        terminal.wait_for("late 11")
        assert terminal.screen.display[-1].startswith(r"rocjitsu: compiling \x1b[2Jxxx")
        terminal.type(b"\n")
        terminal.wait_for("in all")
        *output, summary = terminal.lines()
    assert output == [
        *(f"early {i}" for i in range(12)),
        "unfinished line",
        *(f"late {i}" for i in range(12)),
    ]
    assert "0 dispatches" in summary
    assert terminal.screen.margins in (None, (0, ROWS - 1))


def test_the_status_line_follows_a_resize():
    with terminal_running(ROCJITSU_RUN, sys.executable, "-c", TALK_WHILE_BUSY) as terminal:
        terminal.wait_for("compiling")
        terminal.screen.resize(ROWS + 5)
        termios.tcsetwinsize(terminal.descriptor, (ROWS + 5, COLUMNS))
        terminal.wait_for("compiling", rows=slice(-1, None))
        assert terminal.screen.display[ROWS - 1].isspace()


def test_there_is_no_status_line_without_a_terminal():
    script = TALK_WHILE_BUSY + "import time; time.sleep(1)"
    run = execute(ROCJITSU_RUN, sys.executable, "-c", script, env={"TERM": "xterm"})
    assert "compiling" not in run.stderr


def test_ctrl_c_reaches_the_command_once():
    with terminal_running(ROCJITSU_RUN, sys.executable, "-c", COUNT_INTERRUPTS) as terminal:
        terminal.wait_for("ready")
        terminal.process.send_signal(
            signal.SIGSTOP
        )  # so that a second delivery could not merge with the first
        terminal.type(b"\x03")
        terminal.wait_for("interrupted")
        terminal.process.send_signal(signal.SIGUSR1)
        terminal.process.send_signal(signal.SIGCONT)
        terminal.wait_for("in all")
        assert terminal.lines().count("interrupted") == 1


@pytest.mark.parametrize(
    ("status", "line"), [("", "3 s, 1,200 of 4,096 workgroups: gemm"), ("compiling", "compiling")]
)
def test_the_status_line_names_the_work(status, line):
    activity = GpuActivity()
    activity.running = RunningKernel("gemm", 3.2, 1200, 4096)
    activity.set_status(status)
    assert describe(activity) == line
