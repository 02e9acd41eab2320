"""What a run needs of its machine, and naming the limit when something runs out."""

import contextlib
import errno
import resource
import threading

from rocjitsu.host.errors import SetupError
from rocjitsu.host.sizes import size

# The GPUs' memory is one sparse file of 16 TiB, which is mapped whole.
_LEAST_BYTES = {resource.RLIMIT_AS: 18 << 40, resource.RLIMIT_FSIZE: 17 << 40}
_LEAST_OPEN_FILES = 24
_LEAST_TASKS = 14  # the emulator's threads, and those that ROCr and HIP start in one process

_FLAGS = {
    resource.RLIMIT_AS: "-v",
    resource.RLIMIT_DATA: "-d",
    resource.RLIMIT_FSIZE: "-f",
    resource.RLIMIT_NOFILE: "-n",
    resource.RLIMIT_NPROC: "-u",
}
_IN_BYTES = (resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE)
_FILES = ("open files", resource.RLIMIT_NOFILE)
_TASKS = ("processes and threads", resource.RLIMIT_NPROC)
_MEMORY = ("memory", resource.RLIMIT_DATA)
_SHORTAGES = {errno.EMFILE: _FILES, errno.ENFILE: _FILES, errno.EAGAIN: _TASKS, errno.ENOMEM: _MEMORY}


def check() -> None:
    """Raises SetupError, or an error that `shortage` explains, if a limit rules every run out."""
    sparse = "The GPUs' memory is a sparse file of 16 TiB, which costs only what is touched"
    for limit, least in _LEAST_BYTES.items():
        if _is_below(limit, least):
            raise SetupError(f"{_describe(limit)}. {sparse}: use `ulimit {_FLAGS[limit]} unlimited`")
    if _is_below(resource.RLIMIT_NOFILE, _LEAST_OPEN_FILES):
        raise SetupError(f"{_describe(resource.RLIMIT_NOFILE)}, which is too few open files: raise it")
    _try_threads()


def _try_threads() -> None:
    """Starts as many threads as a run needs, since ROCr crashes if it cannot start one.

    The limit counts all of a user's tasks, so only trying can tell.
    """
    with contextlib.ExitStack() as cleanup:
        all_started = threading.Event()
        for _ in range(_LEAST_TASKS):
            (thread := threading.Thread(target=all_started.wait)).start()
            cleanup.callback(thread.join)
            cleanup.callback(all_started.set)


def allow_all_open_files() -> None:
    """Raises the limit on open files, of which each process of the command takes two.

    Call this only once the command has inherited the user's limit.
    """
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # the hard limit is above the system's
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def explain(error: BaseException, expected: tuple[type[Exception], ...]) -> str | None:
    """What to tell the user of an error: the limit that caused it, or its own text if it is expected.

    None means that it is a bug, which deserves a traceback.
    """
    if cause := shortage(error):
        return cause
    return str(error) if isinstance(error, expected) else None


def shortage(error: BaseException | None) -> str | None:
    """What ran out, if that is the cause of an error."""
    if error is None:
        return None
    if found := _shortage_in(error):
        what, limit = found
        is_limited = resource.getrlimit(limit)[0] != resource.RLIM_INFINITY
        return f"ran out of {what}" + (f": {_describe(limit)}" if is_limited else "")
    return shortage(error.__cause__)


def _shortage_in(error: BaseException) -> tuple[str, int] | None:
    """The resource that an error says has run out, and its limit."""
    match error:
        case OSError(errno=int(number)):
            return _SHORTAGES.get(number)
        case MemoryError():
            return _MEMORY
        case RuntimeError() if str(error) == "can't start new thread":
            return _TASKS
    return _FILES if "Too many open files" in str(error) else None  # the loader gives only its words


def _is_below(limit: int, least: int) -> bool:
    soft, _ = resource.getrlimit(limit)
    return soft != resource.RLIM_INFINITY and soft < least


def _describe(limit: int) -> str:
    soft, _ = resource.getrlimit(limit)
    return f"the limit of `ulimit {_FLAGS[limit]}` is {size(soft) if limit in _IN_BYTES else soft}"
