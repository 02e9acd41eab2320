"""The ioctl for the attributes of managed memory.

It follows `svm_range_set_attr` and `svm_range_get_attr` in Linux's `amdkfd/kfd_svm.c`, and serves libhsakmt's
`src/svm.c`.
"""

import errno
import functools
import operator

from rocjitsu.driver.abi import Struct, constants
from rocjitsu.driver.client import procfs
from rocjitsu.driver.errors import DriverError
from rocjitsu.driver.ioctl import IoctlCall
from rocjitsu.driver.kfd.table import KFD
from rocjitsu.driver.memory.buffers import Buffer
from rocjitsu.driver.memory.managed_memory import NO_ACCESS, SvmAttributes
from rocjitsu.driver.memory.process_memory import check_range

# Under HSA_USERPTR_FOR_PAGED_MEM=0, a newer libhsakmt would register the runtime's own host memory as SVM,
# and give up when that fails. With this it allocates that memory from the driver, as older versions do.
HSAKMT_VARIABLES = {"HSA_SVM_FOR_PAGED_MEM": "0"}

_SET_FLAGS, _CLEAR_FLAGS = constants.KFD_IOCTL_SVM_ATTR_SET_FLAGS, constants.KFD_IOCTL_SVM_ATTR_CLR_FLAGS
_GRANULARITY = constants.KFD_IOCTL_SVM_ATTR_GRANULARITY
_ACCESS = constants.KFD_IOCTL_SVM_ATTR_ACCESS
_GRANTS = (_ACCESS, constants.KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE)
_ACCESS_TYPES = (*_GRANTS, NO_ACCESS)
_LOCATIONS = {
    constants.KFD_IOCTL_SVM_ATTR_PREFERRED_LOC: "preferred_location",
    constants.KFD_IOCTL_SVM_ATTR_PREFETCH_LOC: "prefetch_location",
}
_NOWHERE = constants.KFD_IOCTL_SVM_LOCATION_UNDEFINED


def _check(call: IoctlCall, attribute: Struct, *, setting: bool) -> None:
    """Fails with EINVAL if an attribute has an unknown type, or names an unknown GPU."""
    names_a_location = setting and attribute.type in _LOCATIONS
    if attribute.type in _ACCESS_TYPES or (names_a_location and attribute.value not in (0, _NOWHERE)):
        call.driver.device(attribute.value)
    elif attribute.type > _GRANULARITY:
        raise DriverError(errno.EINVAL)


def _set(attributes: SvmAttributes, attribute: Struct) -> None:
    if attribute.type in _ACCESS_TYPES:
        attributes.access[attribute.value] = attribute.type
    elif attribute.type in _LOCATIONS:
        setattr(attributes, _LOCATIONS[attribute.type], attribute.value)
    elif attribute.type == _SET_FLAGS:
        attributes.flags |= attribute.value
    elif attribute.type == _CLEAR_FLAGS:
        attributes.flags &= ~attribute.value
    else:
        attributes.granularity = attribute.value


def _common_value(values: set[int], otherwise: int) -> int:
    return values.pop() if len(values) == 1 else otherwise


def _get(parts: list[SvmAttributes], attribute: Struct) -> None:
    """Fills an attribute in with what holds for all the parts of a range."""
    if attribute.type in _ACCESS_TYPES:
        attribute.type = _common_value(
            {part.access.get(attribute.value, NO_ACCESS) for part in parts}, NO_ACCESS
        )
    elif attribute.type in _LOCATIONS:
        attribute.value = _common_value(
            {getattr(part, _LOCATIONS[attribute.type]) for part in parts}, _NOWHERE
        )
    elif attribute.type == _SET_FLAGS:
        attribute.value = functools.reduce(operator.and_, (part.flags for part in parts))
    elif attribute.type == _CLEAR_FLAGS:
        attribute.value = functools.reduce(operator.and_, (~part.flags for part in parts)) % (1 << 32)
    else:
        attribute.value = min(part.granularity for part in parts)


def _is_registration(attributes: list[Struct]) -> bool:
    """Whether the runtime is pinning memory for itself. Only then does it name EXT_COHERENT."""
    flags = (attribute.value for attribute in attributes if attribute.type in (_SET_FLAGS, _CLEAR_FLAGS))
    return any(flag & constants.KFD_IOCTL_SVM_FLAG_EXT_COHERENT for flag in flags)


def _prepare_pages(call: IoctlCall, start: int, end: int, attributes: list[Struct]) -> None:
    """Moves a new managed allocation to the shared memory: kernels are slow on a process's own pages."""
    managed = call.process.managed
    kind = procfs.classify(call.caller.pid, start, end)
    is_untouched = kind is procfs.PageKind.UNTOUCHED and not call.process.memory.moved_within(start, end)
    is_fresh = is_untouched and call.caller.is_anonymous(start, end - start)
    if is_fresh and all(attribute.type == _ACCESS for attribute in attributes):
        managed.add_buffer(
            start, Buffer.adopt(call.driver.memory, call.node, call.caller, start, end - start)
        )
    elif is_fresh or kind is procfs.PageKind.PRIVATE:
        managed.drop_stale_buffers(start, end)


@KFD.handles(0x20, "struct kfd_ioctl_svm_args")
def svm(call: IoctlCall, args: Struct) -> None:
    """Gets or sets attributes of a range of pages. A GPU can reach the range once it is granted access.

    It fails with EINVAL for a bad range or attribute, and with EPERM if the runtime tries to pin memory with
    it.
    """
    check_range(args.start_addr, args.size)
    if args.op > constants.KFD_IOCTL_SVM_OP_GET_ATTR or args.nattr > len(args.attrs):
        raise DriverError(errno.EINVAL)
    managed, start, end = call.process.managed, args.start_addr, args.start_addr + args.size
    attributes, setting = list(args.attrs[0 : args.nattr]), args.op == constants.KFD_IOCTL_SVM_OP_SET_ATTR
    for attribute in attributes:
        _check(call, attribute, setting=setting)
    if not setting:
        parts = managed.attributes(start, end)
        for attribute in attributes:
            _get(parts, attribute)
        return

    # Nothing would say when such a range ends. After this error the runtime uses a user pointer instead.
    if _is_registration(attributes):
        raise DriverError(errno.EPERM)
    if any(attribute.type in _GRANTS for attribute in attributes):
        _prepare_pages(call, start, end, attributes)
    for svm_range in managed.cover(start, end):
        for attribute in attributes:
            _set(svm_range.attributes, attribute)
        managed.apply(svm_range)
