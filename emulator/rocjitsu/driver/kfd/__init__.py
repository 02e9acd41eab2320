"""The ioctls of /dev/kfd. The shim serves SET_EVENT and WAIT_EVENTS by itself."""

from rocjitsu.driver.kfd import events, legacy_ipc, memory, queues, svm, system
from rocjitsu.driver.kfd.table import KFD

__all__ = ["KFD", "events", "legacy_ipc", "memory", "queues", "svm", "system"]
