"""The application's end of the compiler, whose process starts when it is needed and ends with its pipe."""

import atexit
import contextlib
import functools
import importlib.util
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from rocjitsu_torch import notices, settings
from rocjitsu_torch.compiler.messages import Failure, KernelRequest, ProgramRequest
from rocjitsu_torch.errors import CompilerError

# It finds modules as the application does. Without a HIP library, the plugin gives it no GPU.
_MAIN = "import sys; sys.path[:] = sys.argv[2:]; from rocjitsu_torch.compiler import server"
_UNWANTED_VARIABLES = ("ROCJITSU_INTERNAL_HIP_", "TORCHINDUCTOR_", "TORCH_LOGS", "TRITON_", "AMDGCN_")

_lock = threading.Lock()


def start_early() -> None:
    """Lets the compiler make its seconds of imports on another core, while the application makes its own."""
    if len(os.sched_getaffinity(0)) > 1 and importlib.util.find_spec("triton"):
        with _lock, contextlib.suppress(OSError):  # the first request meets that error again
            _send(_process(), None)


def ask(request: ProgramRequest | KernelRequest, subject: str) -> Any:
    with _lock, notices.status(f"compiling {subject}"):
        process = _process()
        assert process.stdout
        try:
            _send(process, request)
            answer = pickle.load(process.stdout)
        except BaseException as error:
            # After an interruption too, or its late answer would be taken for that of the next request.
            _process.cache_clear()
            process.kill()
            status = process.wait()
            if isinstance(error, (EOFError, OSError)):
                raise RuntimeError(f"rocjitsu's compiler ended with status {status} on {subject}") from None
            raise
    if isinstance(answer, Failure):
        raise CompilerError(f"rocjitsu's compiler failed on {subject}:\n{answer.traceback}")
    return answer


def _send(process: "subprocess.Popen[bytes]", request: ProgramRequest | KernelRequest | None) -> None:
    """None asks the compiler to get ready, and has no answer."""
    assert process.stdin
    pickle.dump(request, process.stdin)
    process.stdin.flush()


@functools.cache
def _process() -> "subprocess.Popen[bytes]":
    plugins = str(Path(__file__).parents[2])
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(_UNWANTED_VARIABLES)
    }
    process = subprocess.Popen(
        [sys.executable, "-c", f"{_MAIN}; server.serve(sys.argv[1])", settings.ARCH, *sys.path, plugins],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment,
        start_new_session=True,  # Ctrl-C is for the application
    )
    atexit.register(_stop, process, os.getpid())
    return process


def _stop(process: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() == owner:
        with process:
            process.terminate()


os.register_at_fork(after_in_child=_process.cache_clear)  # a child must not take its parent's answers
