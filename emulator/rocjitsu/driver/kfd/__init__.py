"""The ioctls of /dev/kfd. The shim serves SET_EVENT and WAIT_EVENTS by itself.

Linux lists them in `amdkfd_ioctls`, in Linux's `amdkfd/kfd_chardev.c`. Besides the errors that its docstring
names, each fails with EINVAL for an unknown GPU, handle or id, and with EFAULT for a bad pointer.
"""

from rocjitsu.driver.kfd import events, legacy_ipc, memory, queues, svm, system
from rocjitsu.driver.kfd.table import KFD

__all__ = ["KFD", "events", "legacy_ipc", "memory", "queues", "svm", "system"]
