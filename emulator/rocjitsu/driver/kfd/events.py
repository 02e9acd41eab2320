"""Creating and destroying events."""

from rocjitsu.driver.abi import Struct
from rocjitsu.driver.events import MAILBOX_PAGE_BYTES, SIGNAL_TYPES
from rocjitsu.driver.ioctl import Call
from rocjitsu.driver.kfd.table import KFD
from rocjitsu.driver.memory.buffers import Buffer


@KFD.handles(0x08, "struct kfd_ioctl_create_event_args")
def create_event(call: Call, args: Struct) -> None:
    events = call.process.events
    if args.event_page_offset:  # on the way in it is a handle
        events.use_mailboxes(call.process.memory.buffer(args.event_page_offset))
    elif events.mailboxes is None:
        page = Buffer(call.machine.memory, call.node, MAILBOX_PAGE_BYTES)
        events.use_mailboxes(page)
        page.release()
    assert events.mailboxes
    args.event_id = args.event_trigger_data = events.create(args.event_type, bool(args.auto_reset))
    if args.event_type in SIGNAL_TYPES:
        args.event_slot_index = args.event_id
        args.event_page_offset = events.mailboxes.offset


@KFD.handles(0x09, "struct kfd_ioctl_destroy_event_args")
def destroy_event(call: Call, args: Struct) -> None:
    call.process.events.destroy(args.event_id)


@KFD.handles(0x0B, "struct kfd_ioctl_reset_event_args")
def reset_event(call: Call, args: Struct) -> None:
    call.process.events.reset(args.event_id)
