"""Traces one call, with symbolic sizes, to a graph that Inductor can lower. Dynamo takes no part."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch._dynamo.source import LocalSource
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import UnsupportedOperatorException
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from rocjitsu_torch import calls
from rocjitsu_torch.compiler import formulas
from rocjitsu_torch.compiler.messages import Call, NumberForm, ProgramRequest, TensorForm
from rocjitsu_torch.compiler.replacements import REPLACEMENTS

aten = torch.ops.aten

_DEVICE = torch.device("cuda", 0)
_REDUCED_FLOATS = (torch.float16, torch.bfloat16)
# These compute nothing, or their meaning depends on the type that they are given.
_NEVER_WIDENED = {
    aten.index, aten.gather, aten._softmax, aten._log_softmax, aten.isin, aten.searchsorted, aten.bucketize,
}  # fmt: skip
# A lane adds its terms one after another, so past this many it would fall behind a card's tree of sums.
_LONGEST_FLOAT32_SUM = 1000
_SUMS = {
    aten.sum, aten.nansum, aten.linalg_vector_norm,
    aten.mse_loss, aten.smooth_l1_loss, aten.huber_loss, aten.binary_cross_entropy,
}  # fmt: skip
# Gradients subtract these from numbers close to them, which magnifies their last unit.
_ROUNDED_ONCE = {aten.log, aten.mean, aten.var, aten.std, aten.var_mean, aten.std_mean}
_WINDOW_OPTIONS = {"kernel_size", "stride", "padding", "dilation"}


class Trace(NamedTuple):
    module: torch.fx.GraphModule  # takes the symbols and then the tensors
    symbols: list[Any]
    tensors: list[torch.Tensor]
    by_value: set[str]  # the placeholders that stand for numbers
    returns_one: bool


def trace(request: ProgramRequest, shapes: ShapeEnv | None, decompositions: Any) -> Trace:
    """Must be called in a fake mode. Without that mode's `shapes`, the sizes are fixed."""
    call = request.call
    symbols = {
        f"t{index}": _symbol(shapes, f"t{index}", value) for index, value in enumerate(request.symbols)
    }
    forms = _forms_in([call.arguments, *call.keywords.values()])
    tensors = [_fake(form, symbols) for form in forms]
    function = _function_named(call.function)
    if isinstance(function, OpOverload):
        call = _with_options_for_each_axis(function, call)
    traced = REPLACEMENTS.get(function, function)

    # Undecomposed, the operation checks its arguments and says what its results must be like.
    try:
        expected = _invoke(function, call, iter(tensors))
    except UnsupportedOperatorException:
        expected = _invoke(traced, call, iter(tensors))
    returns_one = isinstance(expected, torch.Tensor)
    models = [expected] if returns_one else list(expected)

    def evaluate(call: Call, operands: Sequence[torch.Tensor]) -> list[Any]:
        returned = _invoke(traced, call, iter(operands))
        return [_conform(*pair) for pair in zip([returned] if returns_one else returned, models, strict=True)]

    def conforming(*inputs: Any) -> list[torch.Tensor | None]:
        operands = inputs[len(symbols) :]
        if _computes_in_float32(function, call):
            operands = tuple(each.float() if each.dtype in _REDUCED_FLOATS else each for each in operands)
        results = evaluate(call, operands)
        if _needs_float64(function, tensors, models):
            untyped = {key: each for key, each in call.keywords.items() if key != "dtype"}
            wide = evaluate(call._replace(keywords=untyped), [each.double() for each in operands])
            return list(map(_refine, results, wide))
        return results

    module = make_fx(conforming, decomposition_table=decompositions)(*symbols.values(), *tensors)
    module.graph.eliminate_dead_code()
    module.graph.output_node().meta.update(
        user_visible_output_idxs=[index for index, model in enumerate(models) if model is not None],
        original_output_strides=[None if model is None else model.stride() for model in models],
    )
    placeholders = module.graph.find_nodes(op="placeholder")[len(symbols) :]
    by_value = {
        node.name for node, form in zip(placeholders, forms, strict=True) if isinstance(form, NumberForm)
    }
    return Trace(module, list(symbols.values()), tensors, by_value, returns_one)


def _with_options_for_each_axis(op: OpOverload, call: Call) -> Call:
    """In a window's options one number may stand for all axes, which not every lowering knows."""
    schema: Any = op._schema  # its stub lacks N, the length that a list is declared with
    arguments = [
        value * about.N if about.name in _WINDOW_OPTIONS and about.N and len(value) == 1 else value
        for about, value in zip(schema.arguments, call.arguments, strict=False)
    ]
    return call._replace(arguments=arguments)


def _needs_float64(function: Any, operands: list[torch.Tensor], results: list[torch.Tensor]) -> bool:
    """The comparison of sizes becomes part of the program's guard."""
    packet = getattr(function, "overloadpacket", None)
    if packet not in _SUMS | _ROUNDED_ONCE or results[0].dtype != torch.float32:
        return False
    if operands[0].dtype not in (torch.float32, *_REDUCED_FLOATS):
        return False
    return packet in _ROUNDED_ONCE or bool(operands[0].numel() > _LONGEST_FLOAT32_SUM * results[0].numel())


def _refine(narrow: torch.Tensor, wide: torch.Tensor) -> torch.Tensor:
    """Takes the result of float64, but not where float32 overflowed or underflowed, as it would on a card."""
    return torch.where(narrow.isfinite() & (narrow != 0), wide, narrow)


def _computes_in_float32(function: Any, call: Call) -> bool:
    """Whether to widen the operands. Otherwise Inductor rounds between kernels, and in atomic additions."""
    if not isinstance(function, OpOverload) or torch.Tag.pointwise in function.tags:
        return False
    names_a_type = any(isinstance(each, torch.dtype) for each in (*call.arguments, *call.keywords.values()))
    return not (names_a_type or calls.written_names(function) or function.overloadpacket in _NEVER_WIDENED)


def _symbol(shapes: ShapeEnv | None, name: str, value: int) -> Any:
    if shapes is None:
        return value
    source = LocalSource(name)
    symbol = shapes.create_symbol(value, source, DimDynamic.DYNAMIC)
    return shapes.create_symintnode(symbol, hint=value, source=source)


def _forms_in(tree: Any) -> list[TensorForm | NumberForm]:
    if isinstance(tree, list):
        return [form for branch in tree for form in _forms_in(branch)]
    return [tree] if isinstance(tree, (TensorForm, NumberForm)) else []


def _fake(form: TensorForm | NumberForm, symbols: dict[str, Any]) -> torch.Tensor:
    if isinstance(form, NumberForm):
        return torch.empty((), dtype=form.dtype, device=_DEVICE)
    sizes, strides = ([eval(text, {}, symbols) for text in texts] for texts in (form.sizes, form.strides))
    return torch.empty_strided(sizes, strides, dtype=form.dtype, device=_DEVICE)


def _function_named(name: str) -> Any:
    return functools.reduce(getattr, name.split("."), torch.ops if "." in name else formulas)


def _invoke(function: Callable[..., Any], call: Call, tensors: Iterator[torch.Tensor]) -> Any:
    def fill(tree: Any) -> Any:
        if isinstance(tree, list):
            return [fill(branch) for branch in tree]
        if isinstance(tree, torch.device):
            return _DEVICE
        return next(tensors) if isinstance(tree, (TensorForm, NumberForm)) else tree

    return function(*fill(call.arguments), **{name: fill(tree) for name, tree in call.keywords.items()})


def _conform(result: torch.Tensor | None, model: torch.Tensor | None) -> torch.Tensor | None:
    if result is None or model is None:
        return None
    if result.shape != model.shape:
        raise NotImplementedError("its decomposition gives a result of another shape")
    return result.to(model.dtype)
