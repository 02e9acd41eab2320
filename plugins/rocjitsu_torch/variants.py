"""Runs the in-place and out= variants of an operation through its functional form.

That costs a copy, except in most elementwise arithmetic. In return the variants share their compiled code,
and no kernel can overwrite what it has yet to read.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload

from rocjitsu_torch import calls, ops, overlap
from rocjitsu_torch.errors import require
from rocjitsu_torch.ops import pointwise, write_back
from rocjitsu_torch.ops.layout import refuse_repeated_elements
from rocjitsu_torch.overloads import overloads_of

_FACTORY_OPTIONS = {"dtype", "layout", "device", "pin_memory"}
_FLOATS = {torch.float16, torch.bfloat16, torch.float32, torch.float64}


@functools.cache
def functional_form(op: OpOverload) -> OpOverload | None:
    """Returns None unless `op` is an in-place or out= variant."""
    name = op.overloadpacket.__name__
    if name.startswith("__i"):
        name = "__" + name.removeprefix("__i")
    elif name.endswith("_") and not name.endswith("__"):
        name = name.removesuffix("_")
    elif not _out_names(op):
        return None
    packet = getattr(torch.ops.aten, name, None)
    candidates = overloads_of(packet) if packet else []
    return next((each for each in candidates if not _out_names(each) and _inputs(each) == _inputs(op)), None)


def run(op: OpOverload, evaluate: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    functional = functional_form(op)
    assert functional
    given = dict(keywords)
    outs = [keywords.pop(name) for name in _out_names(op)]
    targets = outs or [arguments[0]]
    require(all(isinstance(target, torch.Tensor) for target in targets), "it writes to a list of tensors")
    options = {argument.name for argument in functional._schema.arguments if argument.kwarg_only}
    if "dtype" in options and keywords.get("dtype") is None:
        keywords["dtype"] = targets[0].dtype
    if "device" in options:
        keywords["device"] = targets[0].device

    if _is_plain_arithmetic(functional, [*arguments, *keywords.values(), *targets]):
        returned = pointwise.run_into(targets[0], functional, arguments, keywords)
        if returned is targets[0]:
            return returned
    else:
        returned = evaluate(functional, *arguments, **keywords)
    results = [returned] if isinstance(returned, torch.Tensor) else returned
    require(len(results) == len(targets), "it writes to more than it returns")
    may_cast = functional not in ops.IMPLEMENTATIONS or functional in ops.VALIDATED
    for target, result in zip(targets, results, strict=True):
        require(result is not None and (outs or result.shape == target.shape))
        require(torch.can_cast(result.dtype, target.dtype) if may_cast else result.dtype == target.dtype)
        refuse_repeated_elements(target)
    for target, result in zip(targets, results, strict=True):
        if target.shape != result.shape:
            target.resize_(result.shape)
            overlap.check(op, arguments, given)  # it may have grown into an operand
        write_back.store(op, calls.by_name(op, arguments, given), target, result)
    if not op._schema.returns:
        return None
    return targets[0] if len(targets) == 1 else tuple(targets)


def _is_plain_arithmetic(op: OpOverload, values: list[Any]) -> bool:
    """Whether it is elementwise, on numbers that no other part of the plugin has to convert."""
    plain = all(each.dtype in _FLOATS and not each.is_neg() for each in calls.tensors_in(*values))
    is_real = not any(isinstance(each, complex) for each in values)
    return plain and is_real and op not in ops.IMPLEMENTATIONS and pointwise.covers(op)


def _out_names(op: OpOverload) -> list[str]:
    return [argument.name for argument in op._schema.arguments if argument.is_out]


def _inputs(op: OpOverload) -> list[str]:
    return [
        str(argument.type)
        for argument in op._schema.arguments
        if not argument.is_out and not (argument.kwarg_only and argument.name in _FACTORY_OPTIONS)
    ]
