"""The shim inside programs that know nothing of it, and how it is built."""

import errno
import json
import os
import re
import stat
from pathlib import Path

import pytest

from rocjitsu.driver import shim_library
from rocjitsu.gpu.activity import Finding
from rocjitsu.host.errors import SetupError
from support.running import container, execute

CURRENT_FOLDER = -100


def test_device_is_known_by_its_path_and_by_any_copy_of_its_descriptor(agent):
    descriptor = agent.open("/dev/dri/renderD129", os.O_RDWR)
    copy = agent.dup2(descriptor, 77)
    agent.close(descriptor)
    for status in (agent.stat("/dev/dri/renderD129"), agent.fstat(copy)):
        assert stat.S_ISCHR(status.st_mode) and status.st_rdev == os.makedev(226, 129)
    assert agent.call(copy, "version").name_len == len("amdgpu")


def test_only_the_emulated_devices_exist(agent):
    assert sorted(agent.listdir("/dev/dri")) == ["card0", "card1", "renderD128", "renderD129"]
    with pytest.raises(FileNotFoundError):
        agent.open("/dev/dri/renderD130", os.O_RDWR)


def test_resolved_paths_can_be_used_again(agent):
    resolved = agent.place(bytes(4096))
    agent.libc("realpath", b"/sys/class/drm/card1/device", resolved)
    path = agent.peek(resolved).decode()
    assert path.startswith("/sys/devices/pci")
    assert agent.read(agent.open(f"{path}/vendor", os.O_RDONLY), 100) == b"0x1002\n"


def test_gpu_survives_the_closing_of_every_descriptor(agent, kfd, gpu_id):
    event = agent.call(kfd, "create_event").event_id
    agent.closerange(3, 1 << 16)
    agent.call(agent.open("/dev/kfd", os.O_RDWR), "destroy_event", event_id=event)


def test_other_files_are_left_alone(agent, tmp_path):
    agent.umask(0)
    descriptor = agent.open(str(tmp_path / "new"), os.O_CREAT | os.O_RDWR, 0o640)
    assert agent.fstat(descriptor).st_mode == (stat.S_IFREG | 0o640)
    assert agent.raw(descriptor, "K", 1, bytes(8))[0] == errno.ENOTTY
    assert len(agent.listdir("/proc/self/task")) == 1


@pytest.mark.parametrize(
    "call",
    [
        ("open", 0, 0),
        ("openat", CURRENT_FOLDER, 0, 0),
        ("stat", 0, 0),
        ("access", 0, 0),
        ("statx", 0, 0, 0, 0, 0),
    ],
    ids=lambda call: call[0],
)
def test_null_path_is_an_error_as_ever(agent, call):
    assert agent.libc(*call) == (-1, errno.EFAULT)


def test_common_tools_see_the_devices(emulator):
    environment = emulator.server.environment({})
    run = execute("ls", "-l", "/dev/kfd", "/sys/class/drm", env=environment)
    assert run.stdout.startswith("crw") and "renderD129 ->" in run.stdout and run.stderr == ""


def test_program_built_with_a_sanitizer_runs(emulator, tmp_path):
    source = (
        '#include <stdlib.h>\nint main(void) { char *root = realpath("/", 0); free(root); return !root; }'
    )
    execute("gcc", "-fsanitize=address", "-xc", "-", "-o", tmp_path / "program", input=source)
    assert execute(tmp_path / "program", env=emulator.server.environment({})).stderr == ""


def test_gpu_memory_stays_out_of_core_dumps(agent, kfd):
    agent.call(kfd, "get_version")
    shared_anonymous = 2
    assert not (int(Path(f"/proc/{agent.process.pid}/coredump_filter").read_text(), 16) & shared_anonymous)


def test_notices_reach_the_activity(emulator, agent):
    for count in (2, 3):
        agent.libc("rocjitsu_notice", b"cpu-fallback", b"aten.sort", count, 0)
    agent.libc("rocjitsu_notice", b"status", b"\xff" + b"long" * 10_000, 0, 0)
    assert emulator.activity.cpu_fallbacks == {"aten.sort": 5}
    assert emulator.activity.status.startswith("\N{REPLACEMENT CHARACTER}longlong")


def test_a_query_is_answered_with_the_findings_of_a_process_and_its_descendants(emulator, agent, kfd):
    def ask(pid, mark):
        descriptor, _ = agent.libc("rocjitsu_notice", b"findings", b"", pid, mark)
        answer = json.loads(agent.read(descriptor, 4096))
        return [finding["message"] for finding in answer["findings"]], answer["mark"]

    agent.call(kfd, "get_version")
    finding = Finding("trap", "stopped", pid=agent.getpid())
    emulator.activity.add_finding(finding)
    messages, mark = ask(agent.getpid(), 0)
    assert messages == ask(os.getpid(), 0)[0] == ["stopped"]
    assert ask(emulator.agent().getpid(), 0)[0] == ask(agent.getpid(), mark)[0] == []
    emulator.activity.add_finding(finding)
    assert ask(agent.getpid(), mark)[0] == ["stopped"]


def test_run_belongs_to_its_user_alone_and_leaves_nothing(emulator):
    folder = Path(emulator.server.environment({})["_ROCJITSU_RUN_FOLDER"])
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, folder / "socket")] == [0o700, 0o600]
    emulator.close()
    assert not folder.exists()


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
def test_shim_builds_cleanly_for_glibc_2_35(compiler, tmp_path):
    library, sources = tmp_path / "shim.so", shim_library.SOURCES.glob("*.c")
    execute(
        *container(), compiler, *shim_library.FLAGS, "-Wall", "-Wextra", "-Werror", *sources, "-o", library
    )
    versions = re.findall(r"GLIBC_2\.(\d+)", execute(*container(), "objdump", "-T", library).stdout)
    assert max(map(int, versions)) <= 35


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCJITSU_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_damaged_shim_is_rebuilt(cache_folder, tmp_path):
    good = shim_library.provide(shim_library.build(), tmp_path).read_bytes()
    for file in (cache_folder / "shim").iterdir():
        file.write_bytes(b"damaged")
    assert shim_library.provide(shim_library.build(), tmp_path).read_bytes() == good


def test_unusable_cache_costs_only_time(cache_folder, tmp_path):
    cache_folder.write_text("not a folder")
    assert shim_library.provide(shim_library.build(), tmp_path).read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize("variable", [("PATH", "/nowhere"), ("CC", "no-such-compiler"), ("CC", "false")])
def test_missing_compiler_says_what_to_install(cache_folder, tmp_path, monkeypatch, variable):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv(*variable)
    with pytest.raises(SetupError, match="apt install gcc"):
        shim_library.provide(shim_library.build(), tmp_path)
    assert not cache_folder.exists()
