"""Sync objects, through libdrm and as libhsakmt uses them. The errors are those of drm_syncobj.c."""

import errno
import os
import struct
from pathlib import Path

import pytest

from support.running import container, execute, in_container

ADDRESS, SIZE = 0x1234_0000_0000, 1 << 16
VRAM = 1
MAP, UNMAP, DELAY_UPDATE = 1, 2, 1


def test_libdrm_gets_the_kernels_answers(tmp_path):
    source, program = Path(__file__).with_name("syncobjs.c"), tmp_path / "syncobjs"
    execute(*container(), "cc", "-Wall", "-Werror", source, "-l:libdrm.so.2", "-o", program)
    run = in_container(program, options=["--dry-run"])
    assert run.stdout == "passed\n"
    assert "a descriptor for a DRM sync object, which is not supported" in run.stderr


class Timeline:
    """A buffer, and the sync object that ROCm 7.14's libhsakmt passes with each change to its mapping."""

    def __init__(self, agent, kfd, gpu_id):
        self._agent = agent
        self.node = agent.open("/dev/dri/renderD128", os.O_RDWR)
        memory = agent.call(kfd, "alloc_memory_of_gpu", gpu_id=gpu_id, size=SIZE, flags=VRAM)
        dmabuf = agent.call(kfd, "export_dmabuf", handle=memory.handle).dmabuf_fd
        self._buffer = agent.call(self.node, "prime_fd_to_handle", fd=dmabuf).handle
        self.handle = agent.call(self.node, "syncobj_create").handle

    def change(self, operation, point, **fields):
        mapping = {"handle": self._buffer, "operation": operation, "va_address": ADDRESS, "map_size": SIZE}
        timeline = {"vm_timeline_syncobj_out": self.handle, "vm_timeline_point": point}
        self._agent.call(self.node, "amdgpu_gem_va", **mapping | timeline | fields)

    def has_reached(self, point):
        arrays = self._agent.place(struct.pack("QI", point, self.handle))
        wait_for_submit = struct.pack("QQqIIII", arrays + 8, arrays, 0, 1, 2, 0, 0)
        error, _ = self._agent.raw(self.node, "d", 0xCA, wait_for_submit)
        return {0: True, errno.ETIME: False}[error]


@pytest.fixture
def timeline(agent, kfd, gpu_id):
    return Timeline(agent, kfd, gpu_id)


def test_each_map_and_unmap_signals_its_point(timeline):
    for point, operation in enumerate([MAP, UNMAP, MAP], 1):
        assert not timeline.has_reached(point)
        timeline.change(operation, point)
        assert timeline.has_reached(point)


def test_a_delayed_update_signals_nothing(timeline):
    timeline.change(MAP, 1, flags=DELAY_UPDATE)
    assert not timeline.has_reached(1)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"vm_timeline_syncobj_out": 99}, errno.ENOENT),
        ({"map_size": 2 * SIZE}, errno.EINVAL),
        ({"num_syncobj_handles": 1, "input_fence_syncobj_handles": 0x1000}, errno.EFAULT),
    ],
)
def test_a_refused_map_neither_signals_nor_maps(timeline, fields, expected):
    with pytest.raises(OSError, match=os.strerror(expected)):
        timeline.change(MAP, 1, **fields)
    assert not timeline.has_reached(1)
    with pytest.raises(OSError):
        timeline.change(UNMAP, 1)


def test_a_map_needs_a_fence_in_each_input(agent, timeline):
    handles = agent.place(struct.pack("I", agent.call(timeline.node, "syncobj_create").handle))
    inputs = {"num_syncobj_handles": 1, "input_fence_syncobj_handles": handles}
    with pytest.raises(OSError, match=os.strerror(errno.EINVAL)):
        timeline.change(MAP, 1, **inputs)
    agent.call(timeline.node, "syncobj_signal", handles=handles, count_handles=1)
    timeline.change(MAP, 1, **inputs)
    assert timeline.has_reached(1)
