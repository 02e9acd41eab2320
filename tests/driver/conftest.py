"""An emulator inside the test's own process, and processes under its shim that the test steers."""

import contextlib
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from rocjitsu.driver.abi import ffi, packed
from rocjitsu.driver.drm import DRM
from rocjitsu.driver.kfd import KFD
from rocjitsu.driver.server import Server
from rocjitsu.driver.settings import GpuSettings
from rocjitsu.gpu.activity import GpuActivity
from rocjitsu.hardware.models import find_model

READ_AND_WRITE = 3 << 30


class Agent:
    """A process under the shim. Any other attribute is a function of agent.py or of `os`, called there."""

    def __init__(self, process):
        self.process = process

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)

        def call(*arguments):
            pickle.dump((name, arguments), self.process.stdin)
            self.process.stdin.flush()
            result = pickle.load(self.process.stdout)
            if isinstance(result, OSError):
                raise result
            return result

        return call

    def raw(self, descriptor, letter, number, argument):
        """Makes an ioctl by its number, and returns the errno and the argument's bytes."""
        return self.ioctl(
            descriptor, READ_AND_WRITE | (len(argument) << 16) | (ord(letter) << 8) | number, argument
        )

    def call(self, descriptor, name, **fields):
        """Make an ioctl by its name, and return its argument. Raises OSError."""
        ((letter, number, c_type),) = [
            (letter, number, entry.c_type)
            for letter, table in (("K", KFD), ("d", DRM))
            for number, entry in table.entries.items()
            if entry.name == name
        ]
        error, argument = self.raw(descriptor, letter, number, packed(c_type, fields))
        if error:
            raise OSError(error, os.strerror(error))
        return ffi.from_buffer(f"{c_type} *", bytearray(argument))


class Emulator(contextlib.ExitStack):
    """A server with two GPUs of 256 MiB, in a dry run."""

    def __init__(self):
        super().__init__()
        self.activity, self.failures, self.warnings = GpuActivity(), [], []
        settings = GpuSettings(find_model("mi300x"), gpus=2, vram=256 << 20, dry_run=True)
        self.server = self.enter_context(
            Server(settings, self.activity, self.failures.append, self.warnings.append)
        )

    def agent(self):
        command = [sys.executable, "-S", Path(__file__).with_name("agent.py")]
        pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
        return Agent(
            self.enter_context(subprocess.Popen(command, env=self.server.environment(os.environ), **pipes))
        )


@pytest.fixture
def emulator():
    with Emulator() as emulator:
        yield emulator
    assert emulator.failures == []


@pytest.fixture
def agent(emulator):
    return emulator.agent()


@pytest.fixture
def kfd(agent):
    return agent.open("/dev/kfd", os.O_RDWR)


@pytest.fixture
def gpu_id(agent):
    return int(agent.read(agent.open("/sys/class/kfd/kfd/topology/nodes/1/gpu_id", os.O_RDONLY), 16))
