"""Versions, clocks, and the settings of a whole process."""

import errno
import time

from rocjitsu.driver.abi import Struct, packed
from rocjitsu.driver.device import ADDRESS_LIMIT, LOWEST_ADDRESS
from rocjitsu.driver.errors import Refused
from rocjitsu.driver.ioctl import Call
from rocjitsu.driver.kfd.table import KFD
from rocjitsu.gpu.context import clock
from rocjitsu.isa.apertures import APERTURE_BYTES, LDS_APERTURE, SCRATCH_APERTURE

_VERSION = (1, 17)
_DRIVER_DUMPS_CORE = 1 << 31


@KFD.handles(0x01, "struct kfd_ioctl_get_version_args")
def get_version(call: Call, args: Struct) -> None:
    args.major_version, args.minor_version = _VERSION


@KFD.handles(0x05, "struct kfd_ioctl_get_clock_counters_args")
def get_clock_counters(call: Call, args: Struct) -> None:
    args.gpu_clock_counter = clock()
    args.system_clock_counter = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    args.cpu_clock_counter = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
    args.system_clock_freq = 1_000_000_000


@KFD.handles(0x14, "struct kfd_ioctl_get_process_apertures_new_args")
def get_process_apertures_new(call: Call, args: Struct) -> None:
    devices = call.machine.devices
    if args.num_of_nodes:  # else the caller only wants the count
        devices = devices[: args.num_of_nodes]
        bounds = (
            *(LDS_APERTURE, LDS_APERTURE + APERTURE_BYTES - 1),
            *(SCRATCH_APERTURE, SCRATCH_APERTURE + APERTURE_BYTES - 1),
            *(LOWEST_ADDRESS, ADDRESS_LIMIT - 1),
        )
        records = [
            packed("struct kfd_process_device_apertures", (*bounds, device.gpu_id)) for device in devices
        ]
        call.caller.write(args.kfd_process_device_apertures_ptr, b"".join(records))
    args.num_of_nodes = len(devices)


@KFD.handles(0x15, "struct kfd_ioctl_acquire_vm_args")
def acquire_vm(call: Call, args: Struct) -> None:
    """A process has had an address space on each GPU from its first call."""
    call.machine.device(args.gpu_id)


@KFD.handles(0x04, "struct kfd_ioctl_set_memory_policy_args")
def set_memory_policy(call: Call, args: Struct) -> None:
    """All memory is coherent."""
    call.machine.device(args.gpu_id)


@KFD.handles(0x11, "struct kfd_ioctl_set_scratch_backing_va_args")
def set_scratch_backing_va(call: Call, args: Struct) -> None:
    """The engine has scratch memory of its own."""
    call.machine.device(args.gpu_id)


@KFD.handles(0x13, "struct kfd_ioctl_set_trap_handler_args")
def set_trap_handler(call: Call, args: Struct) -> None:
    """The queue reports a trap by itself, just as the runtime's handler would."""
    call.machine.device(args.gpu_id)


@KFD.handles(0x12, "struct kfd_ioctl_get_tile_config_args")
def get_tile_config(call: Call, args: Struct) -> None:
    """No GPU since GFX9 has these tables."""
    call.machine.device(args.gpu_id)
    args.num_tile_configs = args.num_macro_tile_configs = 0


@KFD.handles(0x21, "struct kfd_ioctl_set_xnack_mode_args")
def set_xnack_mode(call: Call, args: Struct) -> None:
    if args.xnack_enabled > 0:
        raise Refused(errno.EPERM, "XNACK")
    args.xnack_enabled = 0


@KFD.handles(0x25, "struct kfd_ioctl_runtime_enable_args")
def runtime_enable(call: Call, args: Struct) -> None:
    # Otherwise the runtime tries to dump the waves of a faulted queue, through the debugger's ioctls.
    args.capabilities_mask = _DRIVER_DUMPS_CORE
