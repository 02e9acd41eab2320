"""The ioctls that create, reset and destroy events.

They follow Linux's `amdkfd/kfd_events.c`, and serve libhsakmt's `src/events.c`.
"""

from rocjitsu.driver.abi import Struct
from rocjitsu.driver.ioctl import IoctlCall
from rocjitsu.driver.kfd.table import KFD
from rocjitsu.driver.memory.buffers import Buffer
from rocjitsu.driver.state.events import SIGNAL_PAGE_BYTES, SIGNAL_TYPES


@KFD.handles(0x08, "struct kfd_ioctl_create_event_args")
def create_event(call: IoctlCall, args: Struct) -> None:
    """Creates an event, and on the first call sets up the signal page. Fails with ENOSPC if no id is free."""
    events = call.process.events
    if args.event_page_offset:  # on the way in it is a handle
        events.use_signal_page(call.process.memory.buffer(args.event_page_offset))
    elif events.signal_page is None:
        page = Buffer(call.driver.memory, call.node, SIGNAL_PAGE_BYTES)
        events.use_signal_page(page)
        page.release()
    assert events.signal_page
    args.event_id = args.event_trigger_data = events.create(args.event_type, bool(args.auto_reset))
    if args.event_type in SIGNAL_TYPES:
        args.event_slot_index = args.event_id
        args.event_page_offset = events.signal_page.offset


@KFD.handles(0x09, "struct kfd_ioctl_destroy_event_args")
def destroy_event(call: IoctlCall, args: Struct) -> None:
    """Destroys an event. A wait for it that is under way fails with EIO."""
    call.process.events.destroy(args.event_id)


@KFD.handles(0x0B, "struct kfd_ioctl_reset_event_args")
def reset_event(call: IoctlCall, args: Struct) -> None:
    """Makes a signal event unsignalled. Fails with EINVAL for an event of another type."""
    call.process.events.reset(args.event_id)
