"""The attributes of managed memory."""

import errno
import functools
import operator

from rocjitsu.driver.abi import Struct, constants
from rocjitsu.driver.client import pages
from rocjitsu.driver.errors import Refused
from rocjitsu.driver.ioctl import Call
from rocjitsu.driver.kfd.table import KFD
from rocjitsu.driver.memory.buffers import Buffer
from rocjitsu.driver.memory.managed_memory import NO_ACCESS, Attributes
from rocjitsu.driver.memory.process_memory import check_range

# Under HSA_USERPTR_FOR_PAGED_MEM=0, newer thunks would register the runtime's own host memory as SVM, and
# give up when that is refused. With this they allocate it from the driver, as older ones do.
THUNK_VARIABLES = {"HSA_SVM_FOR_PAGED_MEM": "0"}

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


def _check(call: Call, attribute: Struct, *, setting: bool) -> None:
    names_a_location = setting and attribute.type in _LOCATIONS
    if attribute.type in _ACCESS_TYPES or (names_a_location and attribute.value not in (0, _NOWHERE)):
        call.machine.device(attribute.value)
    elif attribute.type > _GRANULARITY:
        raise Refused(errno.EINVAL)


def _set(attributes: Attributes, attribute: Struct) -> None:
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


def _unanimous(values: set[int], otherwise: int) -> int:
    return values.pop() if len(values) == 1 else otherwise


def _get(parts: list[Attributes], attribute: Struct) -> None:
    """The answer is what holds for all the parts."""
    if attribute.type in _ACCESS_TYPES:
        attribute.type = _unanimous(
            {part.access.get(attribute.value, NO_ACCESS) for part in parts}, NO_ACCESS
        )
    elif attribute.type in _LOCATIONS:
        attribute.value = _unanimous({getattr(part, _LOCATIONS[attribute.type]) for part in parts}, _NOWHERE)
    elif attribute.type == _SET_FLAGS:
        attribute.value = functools.reduce(operator.and_, (part.flags for part in parts))
    elif attribute.type == _CLEAR_FLAGS:
        attribute.value = functools.reduce(operator.and_, (~part.flags for part in parts)) % (1 << 32)
    else:
        attribute.value = min(part.granularity for part in parts)


def _is_registration(attributes: list[Struct]) -> bool:
    """Whether the runtime is pinning memory for itself. Only then does it mention this flag."""
    flags = (attribute.value for attribute in attributes if attribute.type in (_SET_FLAGS, _CLEAR_FLAGS))
    return any(flag & constants.KFD_IOCTL_SVM_FLAG_EXT_COHERENT for flag in flags)


def _prepare_pages(call: Call, start: int, end: int, attributes: list[Struct]) -> None:
    """Kernels are slow on the application's own pages, so those of a new managed allocation are replaced."""
    managed = call.process.managed
    kind = pages.classify(call.caller.pid, start, end)
    is_fresh = kind is pages.Pages.UNTOUCHED and call.caller.is_anonymous(start, end - start)
    if is_fresh and all(attribute.type == _ACCESS for attribute in attributes):
        managed.add_buffer(
            start, Buffer.adopt(call.machine.memory, call.node, call.caller, start, end - start)
        )
    elif is_fresh or kind is pages.Pages.PRIVATE:
        managed.disown(start, end)


@KFD.handles(0x20, "struct kfd_ioctl_svm_args")
def svm(call: Call, args: Struct) -> None:
    check_range(args.start_addr, args.size)
    if args.op > constants.KFD_IOCTL_SVM_OP_GET_ATTR or args.nattr > len(args.attrs):
        raise Refused(errno.EINVAL)
    managed, start, end = call.process.managed, args.start_addr, args.start_addr + args.size
    attributes, setting = list(args.attrs[0 : args.nattr]), args.op == constants.KFD_IOCTL_SVM_OP_SET_ATTR
    for attribute in attributes:
        _check(call, attribute, setting=setting)
    if not setting:
        parts = managed.attributes(start, end)
        for attribute in attributes:
            _get(parts, attribute)
        return

    # Nothing would say when such a range ends. Refused, the runtime takes a handle for it instead.
    if _is_registration(attributes):
        raise Refused(errno.EPERM)
    if any(attribute.type in _GRANTS for attribute in attributes):
        _prepare_pages(call, start, end, attributes)
    for span in managed.cover(start, end):
        for attribute in attributes:
            _set(span.attributes, attribute)
        managed.apply(span)
