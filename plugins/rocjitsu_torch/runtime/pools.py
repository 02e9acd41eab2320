"""Private pools of the allocator, for graphs and `torch.cuda.MemPool`."""

import itertools
import weakref

from rocjitsu_torch import library
from rocjitsu_torch.runtime.refusals import not_supported

# As in PyTorch, a graph numbers its own pool in the first place, and other pools are numbered in the second.
PoolId = tuple[int, int]

_numbers = itertools.count(1)


def new_for_graph() -> PoolId:
    return next(_numbers), 0


def new_for_user() -> PoolId:
    return 0, next(_numbers)


def enter(device: int, pool: PoolId, capture: int = 0) -> None:
    """Allocate from the pool in this capture, or else on this thread. Both `leave` and `release` follow."""
    _add_users(pool, 1)
    library.call("begin_pool_scope", *pool, capture, device)


def leave(device: int, pool: PoolId, capture: int = 0) -> None:
    library.call("end_pool_scope", *pool, capture)


def release(device: int, pool: PoolId) -> None:
    _add_users(pool, -1)


def _add_users(pool: PoolId, change: int) -> int:
    return library.ask("add_pool_users", *pool, change)


class MemPoolBase:
    def __init__(self, allocator: object, is_user_created: bool, use_on_oom: bool, no_split: bool) -> None:
        """`no_split` has no effect, since this allocator never splits a block."""
        if allocator is not None or use_on_oom:
            raise not_supported("a MemPool with an allocator or with use_on_oom")
        self._id = new_for_user()
        _add_users(self._id, 1)
        weakref.finalize(self, _add_users, self._id, -1).atexit = False

    @property
    def id(self) -> PoolId:
        return self._id

    def use_count(self) -> int:
        return _add_users(self._id, 0)


NATIVE = {
    "_MemPool": MemPoolBase,
    "_cuda_beginAllocateCurrentThreadToPool": enter,
    "_cuda_endAllocateToPool": leave,
    "_cuda_releasePool": release,
    "_graph_pool_handle": new_for_user,
}
