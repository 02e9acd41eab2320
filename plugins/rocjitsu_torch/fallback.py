"""Runs an operation on the CPU, and reports that it did."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._pytree import tree_map

from rocjitsu_torch import calls, library, notices, settings, unsupported
from rocjitsu_torch.ops import random


class _HostCall:
    """A call on the CPU's copies of its tensors. Wrong arguments get PyTorch's own error from it."""

    def __init__(self, op: OpOverload, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        library.spoil_recording()
        self.copies: dict[int, torch.Tensor] = {}
        self._originals: dict[int, torch.Tensor] = {}
        host_arguments, host_keywords = tree_map(self._to_host, (arguments, keywords))
        with _seeded_from_device(op, calls.by_name(op, arguments, keywords).get("generator")):
            self.results = calls.callable_for(op, arguments)(*host_arguments, **host_keywords)
        unsupported.refuse_results(op, self.results)

    def _to_host(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor) and value.is_cuda:
            if id(value) not in self.copies:
                self.copies[id(value)] = value.cpu()
                self._originals[id(self.copies[id(value)])] = value
            return self.copies[id(value)]
        if isinstance(value, torch.Generator):
            return None  # the CPU's own is seeded from it
        return torch.device("cpu") if isinstance(value, torch.device) else value

    def to_device(self, result: torch.Tensor) -> torch.Tensor:
        return self._originals[id(result)] if id(result) in self._originals else result.cuda()


def run_on_cpu(op: OpOverload, arguments: tuple[Any, ...], keywords: dict[str, Any], reason: str) -> Any:
    if not calls.has_cpu_kernel(op):
        raise NotImplementedError(f"rocjitsu cannot run {op}, and the CPU cannot either: {reason}")
    call = _HostCall(op, arguments, keywords)
    if settings.STRICT:
        raise NotImplementedError(f"{op} would run on the CPU, which rocjitsu-run --strict forbids: {reason}")
    notices.cpu_fallback(str(op.overloadpacket), reason)
    named = calls.by_name(op, arguments, keywords)
    for tensor in calls.tensors_in([named.get(name) for name in calls.written_names(op)]):
        if tensor.is_cuda:
            copy = call.copies[id(tensor)]
            tensor.resize_(copy.shape).copy_(copy)
    return calls.map_tensors(call.to_device, call.results)


def raise_if_invalid(op: OpOverload, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    """Raises the error that PyTorch has for the call, if any. It writes to none of the tensors."""
    if op.namespace == "aten" and calls.has_cpu_kernel(op) and not torch.cuda.is_current_stream_capturing():
        _HostCall(op, arguments, keywords)


@contextlib.contextmanager
def _seeded_from_device(op: OpOverload, generator: torch.Generator | None) -> Iterator[None]:
    if torch.Tag.nondeterministic_seeded not in op.tags:
        yield
        return
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(hash(random.advance(generator, 1)))
        yield
