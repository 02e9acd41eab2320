"""Global wave sync (GWS): barriers and semaphores for all of a process's waves on a GPU."""

import threading
from collections import defaultdict
from dataclasses import dataclass, field

from rocjitsu.isa.semantics.wave import GlobalSync


@dataclass
class GwsResource:
    """One GWS barrier or semaphore. Waves are known by the address of their state."""

    count: int = 0  # the waves that a barrier awaits before the last one, or a semaphore's value
    waiting: list[int] = field(default_factory=list)
    released: set[int] = field(default_factory=set)

    def release(self, waves: int) -> None:
        self.released.update(self.waiting[:waves])
        del self.waiting[:waves]


class GlobalWaveSync:
    """The GWS resources of one process."""

    def __init__(self) -> None:
        self._resources: dict[int, GwsResource] = defaultdict(GwsResource)
        self._lock = threading.Lock()

    def attempt(self, operation: int, number: int, value: int, wave: int) -> bool:
        """Perform an operation, and give whether the wave may go on. If not, it asks again later."""
        with self._lock:
            resource = self._resources[number]
            if operation == GlobalSync.INITIALIZE:
                resource.count = value
                resource.waiting.clear()
            elif wave in resource.released:
                resource.released.remove(wave)
            elif wave not in resource.waiting:
                self._perform(GlobalSync(operation), resource, value, wave)
            return wave not in resource.waiting

    def _perform(self, operation: GlobalSync, resource: GwsResource, value: int, wave: int) -> None:
        match operation:
            case GlobalSync.BARRIER if resource.count:
                resource.count -= 1
                resource.waiting.append(wave)
            case GlobalSync.BARRIER:
                resource.count = value
                resource.release(len(resource.waiting))
            case GlobalSync.ACQUIRE if resource.count:
                resource.count -= 1
            case GlobalSync.ACQUIRE:
                resource.waiting.append(wave)
            case GlobalSync.RELEASE:
                resource.count += max(value - len(resource.waiting), 0)
                resource.release(value)
            case GlobalSync.RELEASE_WAITING:
                resource.release(len(resource.waiting))
