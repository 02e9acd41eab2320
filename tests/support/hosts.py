"""Two hosts on one machine, joined by a cable and with no route to anywhere else.

with two_hosts(tmp_path) as (first, second):
    execute(*first.shell, "ping", "-c1", second.address)

Each has its own network, name, processes and /dev/shm, and they share the other files. They lie in a user
namespace of their own, so they need no privileges and change nothing in the machine's network.
"""

import contextlib
from pathlib import Path
from typing import NamedTuple

import psutil

from support.running import execute, start

INTERFACE = "cable"
_ADDRESSES = {"first": "192.0.2.1", "second": "192.0.2.2"}  # a range that is reserved for examples
_NAMESPACES = ("--net", "--uts", "--mount", "--pid")
# It is the host's first process, so all the others end with it.
_BOOT = """
mount -t tmpfs tmpfs /dev/shm
mount --bind "$2/hosts" /etc/hosts
hostname "$1"
ip link set lo up
echo booted
read -r shutdown
"""


class Host(NamedTuple):
    address: str
    pid: int  # of its first process

    @property
    def shell(self):
        """The words that run a command on this host."""
        return ("nsenter", f"--target={self.pid}", "--user", "--preserve-credentials", *_NAMESPACES, "--wd=.")

    def attempts_to_leave(self):
        """How often a program has asked for an address to which there is no route."""
        names, counts = (
            line.split() for line in Path(f"/proc/{self.pid}/net/snmp").read_text().splitlines()[:2]
        )
        return int(counts[names.index("OutNoRoutes")])


@contextlib.contextmanager
def two_hosts(folder):
    lines = [
        f"{prefix}{address} {name}" for name, address in _ADDRESSES.items() for prefix in ("", "::ffff:")
    ]
    (folder / "hosts").write_text("\n".join(["127.0.0.1 localhost", *lines, ""]))
    with (
        _boot("first", folder, "unshare", "--map-root-user") as first,
        _boot("second", folder, *_as_owner_of(first), "unshare") as second,
    ):
        peer = ("peer", "name", INTERFACE, "netns", second.pid)
        execute(*_as_owner_of(first), "--net", "ip", "link", "add", INTERFACE, "type", "veth", *peer)
        for host in (first, second):
            execute(*host.shell, "ip", "address", "add", f"{host.address}/24", "dev", INTERFACE)
            execute(*host.shell, "ip", "link", "set", INTERFACE, "up")
        yield first, second


def _as_owner_of(host):
    return ("nsenter", f"--target={host.pid}", "--user", "--preserve-credentials")


@contextlib.contextmanager
def _boot(name, folder, *unshare):
    with start(
        *unshare, *_NAMESPACES, "--mount-proc", "--kill-child", "sh", "-ec", _BOOT, "sh", name, folder
    ) as boot:
        assert boot.stdout.readline() == "booted\n", boot.stderr.read()
        (first_process,) = psutil.Process(boot.pid).children()
        yield Host(_ADDRESSES[name], first_process.pid)
