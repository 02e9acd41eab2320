"""What the application asks of the compiler, and what it gets back.

A request is all that the compiler knows about a call, and is also the key of its answer in the
cache. So compiled code cannot depend on anything that the key leaves out.
"""

import dataclasses
import enum
from typing import Any, NamedTuple

import torch


class TensorForm(NamedTuple):
    """Sizes and strides are Python expressions in the symbols t0, t1, ..., which are all above 1."""

    dtype: torch.dtype
    sizes: tuple[str, ...]
    strides: tuple[str, ...]


class NumberForm(NamedTuple):
    """A tensor of no dimensions that kernels take by value."""

    dtype: torch.dtype


class Call(NamedTuple):
    function: str  # such as aten.sum.dim_IntList or aten.eq, or a name in formulas.py
    arguments: list[Any]  # forms and constants, and lists of them
    keywords: dict[str, Any]
    default_dtype: torch.dtype


class ProgramRequest(NamedTuple):
    call: Call
    symbols: list[int]  # their values in this call; the program's guard says which others it serves


class Parameter(NamedTuple):
    type: str  # in Triton's words
    multiple: int = 1  # what its value is known to be a multiple of
    small: bool = False  # a pointer to less than 2 GiB, for which buffer instructions will do


class KernelRequest(NamedTuple):
    name: str
    parameters: tuple[Any, ...]  # those that are not constants: each a `Parameter`, None or a tuple of such
    constants: dict[str, Any]
    source: str = ""  # of the module that has the kernel, unless it is in kernels/


class Kernel(NamedTuple):
    name: str
    code_object: bytes
    threads: int
    lds_bytes: int
    types: tuple[str, ...]


class Axis(enum.Enum):
    """Along what a kernel of Inductor's finds its operands contiguous."""

    POINTWISE = enum.auto()  # it has only one axis
    KEPT = enum.auto()
    REDUCED = enum.auto()


@dataclasses.dataclass(frozen=True, eq=False)
class Template:
    """A kernel of Inductor's, to be compiled with any blocks."""

    source: str
    types: dict[str, str]  # of the parameters that are not constants, by name
    constants: dict[str, Any]
    axis: Axis
    reduced: int | None  # which of the arguments of Inductor's launch is the length of the reduction
    has_atomics: bool


class ProgramKernel(NamedTuple):
    kernel: Kernel
    passed: tuple[int, ...]  # which of the arguments of Inductor's launch the kernel takes
    extent: int  # which of them is the number of elements that the grid covers
    block: int  # how many of those elements a workgroup takes
    assertions: tuple[str, ...]  # what it checks, and traps for
    template: Template | None  # if its blocks are free


class Program(NamedTuple):
    guard: str  # a Python expression in L, the symbols by name
    source: str  # Inductor's `call`, which takes the symbols and then the tensors and numbers
    kernels: tuple[ProgramKernel, ...]
    returns_one: bool
    why_fixed: str = ""  # the error that symbolic sizes met, if it serves only the sizes of its request


class Refusal(NamedTuple):
    """Inductor cannot make code for this call, and never will."""

    guard: str
    reason: str


class Failure(NamedTuple):
    """An unexpected exception. It may pass, so it is never cached."""

    traceback: str
