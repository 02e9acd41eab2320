"""Our declarations against the kernel's headers, as the container has them."""

import re
from pathlib import Path

from rocjitsu.driver import abi
from rocjitsu.driver.abi import constants, ffi
from rocjitsu.driver.drm import DRM
from rocjitsu.driver.kfd import KFD
from support.running import container, execute

DECLARATIONS = Path(abi.__file__).with_name("abi.h").read_text()
HEADERS = ("stddef.h", "sys/ioctl.h", "linux/kfd_ioctl.h", "drm/amdgpu_drm.h")
UNBOUNDED_ARRAY = ("struct kfd_ioctl_svm_args", "attrs")


def claims():
    """C expressions, each with the value that the emulator takes it to have."""
    for name in re.findall(r"^\s*(\w+) = ", DECLARATIONS, re.MULTILINE):
        yield f"(unsigned){name}", getattr(constants, name)
    for c_type in re.findall(r"^((?:struct|union) \w+) \{", DECLARATIONS, re.MULTILINE):
        for name, field in ffi.typeof(c_type).fields:
            yield f"offsetof({c_type}, {name})", field.offset
            if (c_type, name) != UNBOUNDED_ARRAY:
                yield f"sizeof((({c_type} *)0)->{name})", ffi.sizeof(field.type)
    for prefix, table in (("AMDKFD_IOC_", KFD), ("DRM_IOCTL_", DRM)):
        for number, entry in table.entries.items():
            macro = prefix + entry.name.upper()
            yield f"_IOC_NR({macro})", number
            yield f"_IOC_SIZE({macro})", f"sizeof({entry.c_type})"
    yield "KFD_SIGNAL_EVENT_LIMIT < " + str(constants.MAX_EVENTS), 1
    yield "offsetof(struct kfd_event_data, kfd_event_data_ext)", len(ffi.new("struct event *").details)


def test_sizes_offsets_and_numbers_are_the_kernels():
    mainline = [(expression, value) for expression, value in claims() if "_ipc_" not in expression.lower()]
    checks = [f'_Static_assert(({expression}) == ({value}), "");' for expression, value in mainline]
    assert len(checks) > 400
    source = "\n".join([*(f"#include <{header}>" for header in HEADERS), *checks])
    execute(*container(), "cc", "-fsyntax-only", "-xc", "-", input=source)
