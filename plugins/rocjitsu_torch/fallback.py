"""Runs an operation on the CPU, and owns up to it."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves, tree_map

from rocjitsu_torch import library, notices, settings
from rocjitsu_torch.ops import random

# These update their running statistics, although their schemas do not say so.
_UNDECLARED_WRITES = {
    "aten::native_batch_norm": ("running_mean", "running_var"),
    "aten::batch_norm_update_stats": ("running_mean", "running_var"),
}


def run_on_cpu(op: OpOverload, arguments: tuple[Any, ...], keywords: dict[str, Any], reason: str) -> Any:
    if not torch._C._dispatch_has_computed_kernel_for_dispatch_key(op.name(), "CPU"):
        raise NotImplementedError(f"rocjitsu cannot run {op}, and the CPU cannot either: {reason}")
    library.spoil_recording()
    copies: dict[int, torch.Tensor] = {}
    originals: dict[int, torch.Tensor] = {}

    def to_host(value: Any) -> Any:
        if isinstance(value, torch.Tensor) and value.is_cuda:
            if id(value) not in copies:
                copies[id(value)] = value.cpu()
                originals[id(copies[id(value)])] = value
            return copies[id(value)]
        if isinstance(value, torch.Generator):
            return None  # the CPU's own is seeded from it
        return torch.device("cpu") if isinstance(value, torch.device) else value

    def to_device(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return originals[id(value)] if id(value) in originals else value.cuda()

    named = (
        dict(zip((argument.name for argument in op._schema.arguments), arguments, strict=False)) | keywords
    )
    host_arguments, host_keywords = tree_map(to_host, (arguments, keywords))
    with _seeded_from_device(op, named.get("generator")):
        results = op(*host_arguments, **host_keywords)  # first, so that wrong arguments get their own error
    if settings.STRICT:
        raise NotImplementedError(f"{op} would run on the CPU, which rocjitsu-run --strict forbids: {reason}")
    notices.cpu_fallback(str(op.overloadpacket))
    for tensor in _written(op, named):
        copy = copies[id(tensor)]
        tensor.resize_(copy.shape).copy_(copy)
    return tree_map(to_device, results)


def _written(op: OpOverload, named: dict[str, Any]) -> list[torch.Tensor]:
    declared = [argument.name for argument in op._schema.arguments if argument.is_write]
    names = [*declared, *_UNDECLARED_WRITES.get(op._schema.name, ())]
    tensors = tree_leaves([named.get(name) for name in names])
    return [tensor for tensor in tensors if tensor is not None and tensor.is_cuda]


@contextlib.contextmanager
def _seeded_from_device(op: OpOverload, generator: torch.Generator | None) -> Iterator[None]:
    if torch.Tag.nondeterministic_seeded not in op.tags:
        yield
        return
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(hash(random.advance(generator, 1)))
        yield
