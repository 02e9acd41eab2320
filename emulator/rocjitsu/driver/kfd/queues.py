"""Creating, changing and destroying queues."""

import errno

from rocjitsu.driver.abi import Struct, constants
from rocjitsu.driver.errors import Refused
from rocjitsu.driver.ioctl import Call
from rocjitsu.driver.kfd.table import KFD
from rocjitsu.driver.process import DOORBELL_BYTES
from rocjitsu.gpu.aql import PACKET_BYTES, AqlQueue
from rocjitsu.gpu.queue import Queue, Ring
from rocjitsu.gpu.sdma import SdmaQueue
from rocjitsu.memory.address_space import BadAddress

_PM4_TYPE = 0
_SDMA_TYPES = (
    constants.KFD_IOC_QUEUE_TYPE_SDMA,
    constants.KFD_IOC_QUEUE_TYPE_SDMA_XGMI,
    constants.KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID,
)


def _is_paused(args: Struct) -> bool:
    """Checks how a queue is to be scheduled. Priorities have no effect: every queue gets its turn."""
    percentage: int = args.queue_percentage & 0xFF  # the next byte chooses a chiplet
    if (
        percentage > constants.KFD_MAX_QUEUE_PERCENTAGE
        or args.queue_priority > constants.KFD_MAX_QUEUE_PRIORITY
    ):
        raise Refused(errno.EINVAL)
    return percentage == 0


def _new_queue(call: Call, args: Struct) -> Queue:
    device = call.machine.device(args.gpu_id)
    context, activity = call.process.contexts[device], call.machine.activity
    ring = Ring(
        args.ring_base_address,
        args.ring_size,
        args.read_pointer_address,
        args.write_pointer_address,
        args.ctx_save_restore_address,
    )
    if ring.size < PACKET_BYTES or ring.size.bit_count() != 1:
        raise Refused(errno.EINVAL)
    if args.queue_type == constants.KFD_IOC_QUEUE_TYPE_COMPUTE_AQL:
        return AqlQueue(context, ring, activity, call.process.launchers[device])
    if args.queue_type in _SDMA_TYPES:
        return SdmaQueue(context, ring, activity)
    raise Refused(errno.EOPNOTSUPP, "a PM4 compute queue" if args.queue_type == _PM4_TYPE else None)


@KFD.handles(0x02, "struct kfd_ioctl_create_queue_args")
def create_queue(call: Call, args: Struct) -> None:
    try:
        queue = _new_queue(call, args)
    except BadAddress as error:
        raise Refused(errno.EFAULT) from error
    queue.is_paused = _is_paused(args)
    args.queue_id = call.process.add_queue(queue)
    args.doorbell_offset = call.process.doorbell_page + args.queue_id * DOORBELL_BYTES


@KFD.handles(0x03, "struct kfd_ioctl_destroy_queue_args")
def destroy_queue(call: Call, args: Struct) -> None:
    call.process.destroy_queue(args.queue_id)


@KFD.handles(0x07, "struct kfd_ioctl_update_queue_args")
def update_queue(call: Call, args: Struct) -> None:
    queue = call.process.queue(args.queue_id)
    is_paused = _is_paused(args) or not args.ring_base_address
    if not is_paused and (args.ring_base_address, args.ring_size) != (queue.ring.start, queue.ring.size):
        raise Refused(errno.EINVAL, "moving the ring of a queue")
    queue.is_paused = is_paused


@KFD.handles(0x1A, "struct kfd_ioctl_set_cu_mask_args")
def set_cu_mask(call: Call, args: Struct) -> None:
    """Waves run on host threads, whichever compute units they are given."""
    call.process.queue(args.queue_id)
    if args.num_cu_mask == 0 or args.num_cu_mask % 32:
        raise Refused(errno.EINVAL)


@KFD.handles(0x1E, "struct kfd_ioctl_alloc_queue_gws_args")
def alloc_queue_gws(call: Call, args: Struct) -> None:
    """Any queue can make a cooperative launch."""
    call.process.queue(args.queue_id)
    args.first_gws = 0
