"""The compiler's process: pickled requests come in, and pickled answers go out."""

import gc
import importlib.util
import os
import pickle
import shutil
import signal
import sys
import tempfile
import traceback
from pathlib import Path
from typing import BinaryIO

from rocjitsu_torch import library, settings

# With Python's default of 700, the collector keeps walking the objects of Inductor's modules.
_ALLOCATIONS_PER_COLLECTION = 100_000
_SYMPY_CACHE_ENTRIES = 20_000  # all programs have the same symbols, so most expressions come again


def serve(arch: str) -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # where a library's printing can do no harm
    scratch = tempfile.mkdtemp(prefix="compiler-", dir=settings.RUN_FOLDER)
    tempfile.tempdir = os.environ["TMPDIR"] = scratch
    os.environ["SYMPY_CACHE_SIZE"] = str(_SYMPY_CACHE_ENTRIES)
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=scratch, TRITON_CACHE_DIR=scratch, TRITON_DISABLE_LINE_INFO="1")

    def leave(*_: object) -> None:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)  # taking Inductor's modules apart would keep the application waiting

    signal.signal(signal.SIGTERM, leave)
    try:
        _answer_requests(arch, answers)
    except (EOFError, BrokenPipeError):
        leave()


def _answer_requests(arch: str, answers: BinaryIO) -> None:
    # Autograd asks for the device's hooks, which must be there before torch is imported.
    torch = importlib.util.find_spec("torch")
    assert torch and torch.origin
    library.load(Path(torch.origin).parent)
    try:
        from rocjitsu_torch.compiler.code_objects import Backend
        from rocjitsu_torch.compiler.messages import Failure, KernelRequest
    except ModuleNotFoundError as error:
        sys.exit(f"rocjitsu: {error}. PyTorch's GPU operations need Triton: pip install triton")
    backend = Backend(arch)
    while True:
        request = pickle.load(sys.stdin.buffer)
        if request is None:
            from rocjitsu_torch.compiler import inductor_setup, lowering

            inductor_setup.prepare(arch, backend.target.warp_size)
            continue
        answer: object
        try:
            if isinstance(request, KernelRequest):
                answer = backend.compile_handwritten(request)
            else:
                from rocjitsu_torch.compiler import lowering  # seconds of imports

                answer = lowering.compile_program(request, backend)
        except Exception:  # the application raises it
            answer = Failure(traceback.format_exc())
        pickle.dump(answer, answers)
        answers.flush()
