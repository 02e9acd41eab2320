"""Finds compiled code: in memory, else in the cache, else by asking the compiler."""

import functools
import importlib.util
import logging
import math
from collections.abc import Iterator
from pathlib import Path

import torch

from rocjitsu_torch import settings, store
from rocjitsu_torch.compiler import client
from rocjitsu_torch.compiler.messages import Kernel, KernelRequest, Program, ProgramRequest, Refusal

_MANY_SIZES = 3

_programs: dict[str, list[Program | Refusal]] = {}
_kernels: dict[str, Kernel] = {}


def program(request: ProgramRequest) -> Program | Refusal:
    known = _programs.setdefault(repr(request.call), [])
    for answer in known:
        if _serves(answer, request):
            return answer
    for answer in _stored_then_new(request):
        if _serves(answer, request):
            known.append(answer)
            _report_recompiling(request, known)
            return answer
    raise AssertionError(f"the code for {request} fails its own guard: {answer.guard}")


def kernel(request: KernelRequest) -> Kernel:
    key = repr(request)
    if key not in _kernels:
        path = _folder() / store.name_for(key)
        if (answer := store.read(path)) is None:
            answer = client.ask(request, request.name)
            store.write(path, answer)
        _kernels[key] = answer
    return _kernels[key]


def _report_recompiling(request: ProgramRequest, known: list[Program | Refusal]) -> None:
    """It is logged because a warning may be an error to the application, and a card would give none."""
    newest = known[-1]
    if len(known) == _MANY_SIZES and isinstance(newest, Program) and newest.why_fixed:
        logging.getLogger(__name__).warning(
            "rocjitsu: %s is compiled anew for each size, since symbolic sizes gave %s",
            *(request.call.function, newest.why_fixed),
        )


def _serves(answer: Program | Refusal, request: ProgramRequest) -> bool:
    symbols = {f"t{index}": value for index, value in enumerate(request.symbols)}
    return bool(eval(_compile_guard(answer.guard), {"L": symbols, "math": math, "torch": torch}))


_compile_guard = functools.cache(functools.partial(compile, filename="<guard>", mode="eval"))


def _stored_then_new(request: ProgramRequest) -> Iterator[Program | Refusal]:
    folder = _folder() / store.name_for(request.call)
    yield from filter(None, map(store.read, sorted(folder.glob("*"))))
    answer = client.ask(request, request.call.function)
    store.write(folder / store.name_for(answer.guard), answer)
    yield answer


@functools.cache
def _folder() -> Path:
    """The name changes with the compiler. Triton's version is read, because importing Triton takes time."""
    sources = [file for kind in ("*.py", "*.ll") for file in Path(client.__file__).parent.rglob(kind)]
    if (triton := importlib.util.find_spec("triton")) and triton.origin:
        sources.append(Path(triton.origin))
    version = store.name_for(store.contents(sources), torch.__version__, torch.version.git_version)
    return settings.CACHE / "programs" / f"{settings.ARCH}-{version}"
