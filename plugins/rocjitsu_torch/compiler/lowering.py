"""Traces one call with symbolic sizes, and has Inductor lower it. Dynamo and AOTAutograd take no part."""

import ast
import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.source import LocalSource
from torch._inductor.codecache import PyCodeCache
from torch._inductor.debug import DebugContext
from torch._inductor.graph import GraphLowering
from torch._inductor.virtualized import V
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from rocjitsu_torch.compiler import formulas, inductor_setup
from rocjitsu_torch.compiler.code_objects import Backend
from rocjitsu_torch.compiler.messages import (
    Call,
    NumberForm,
    Program,
    ProgramKernel,
    ProgramRequest,
    Refusal,
    TensorForm,
)

_DEVICE = torch.device("cuda", 0)
_ELEMENTS_PER_LANE = 4  # enough to outweigh starting a wave; more only slows the compiler
_INT32_MAX = 2**31 - 1


def compile_program(request: ProgramRequest, backend: Backend) -> Program | Refusal:
    decompositions = inductor_setup.prepare(backend.target.arch, backend.target.warp_size)
    torch.set_default_dtype(request.call.default_dtype)
    try:
        return _compile(request, backend, decompositions)
    except (MemoryError, OSError):
        raise  # the machine's trouble, which must not be cached as the operation's
    except Exception as error:
        import os, traceback

        os.environ.get("RJDEBUG") and traceback.print_exc()  # XXX
        these_sizes = f"list(L.values()) == {request.symbols}"
        return Refusal(these_sizes, f"{type(error).__name__}: {error}".splitlines()[0])


def _compile(request: ProgramRequest, backend: Backend, decompositions: Any) -> Program:
    shapes = ShapeEnv(duck_shape=False, allow_scalar_outputs=False, allow_dynamic_output_shape_ops=False)
    fake_mode = FakeTensorMode(shape_env=shapes, allow_fallback_kernels=False)
    symbols = [_symbol(shapes, f"t{index}", value) for index, value in enumerate(request.symbols)]
    forms = _forms_in([request.call.arguments, list(request.call.keywords.values())])
    with fake_mode, enable_python_dispatcher(), torch.no_grad():
        inputs = [*symbols, *(_fake(form, symbols) for form in forms)]
        module, returns_one = _trace(request.call, inputs, len(symbols), decompositions)
        placeholders = module.graph.find_nodes(op="placeholder")[len(symbols) :]
        graph = _Lowering(module, inputs, shape_env=shapes, is_inference=True)
        graph.by_value = {
            node.name for node, form in zip(placeholders, forms, strict=True) if type(form) is NumberForm
        }
        with V.set_fake_mode(fake_mode), V.set_graph_handler(graph), V.set_debug_handler(DebugContext()):
            with V.set_extern_kernel_nodes([]):
                graph.run(*inputs)
                _check_lowering(graph, request.call)
                wrapper = graph.codegen()[0].value
    # Inductor makes sizes 64 bits wide to be safe. Dividing by those is slow, so they are guarded instead.
    narrow = all(bool(symbol <= _INT32_MAX) for symbol in symbols)
    kernels = {name: _compile_kernel(name, source, backend, narrow) for name, source in _kernels_in(wrapper)}
    guard = shapes.produce_guards_expression(symbols) or "True"
    return Program(guard, _call_function_in(wrapper), kernels, returns_one)


class _Lowering(GraphLowering):
    by_value: set[str]

    def is_unspec_arg(self, name: str) -> bool:
        return name in self.by_value


def _symbol(shapes: ShapeEnv, name: str, value: int) -> Any:
    source = LocalSource(name)
    return shapes.create_symintnode(
        shapes.create_symbol(value, source, DimDynamic.DYNAMIC), hint=value, source=source
    )


def _forms_in(tree: Any) -> list[TensorForm | NumberForm]:
    if type(tree) is list:
        return [form for branch in tree for form in _forms_in(branch)]
    return [tree] if isinstance(tree, (TensorForm, NumberForm)) else []


def _fake(form: TensorForm | NumberForm, symbols: list[Any]) -> torch.Tensor:
    if isinstance(form, NumberForm):
        return torch.empty((), dtype=form.dtype, device=_DEVICE)
    by_name = {f"t{index}": symbol for index, symbol in enumerate(symbols)}
    sizes, strides = ([eval(text, by_name) for text in texts] for texts in (form.sizes, form.strides))
    return torch.empty_strided(sizes, strides, dtype=form.dtype, device=_DEVICE)


def _function(name: str) -> Callable[..., Any]:
    function: Any = functools.reduce(getattr, name.split("."), torch.ops if "." in name else formulas)
    return function  # type: ignore[no-any-return]


def _trace(call: Call, inputs: list[Any], symbol_count: int, decompositions: Any) -> tuple[Any, bool]:
    def invoke(*values: Any) -> Any:
        tensors = iter(values[symbol_count:])

        def fill(tree: Any) -> Any:
            if type(tree) is list:
                return [fill(branch) for branch in tree]
            if isinstance(tree, torch.device):
                return _DEVICE
            return next(tensors) if isinstance(tree, (TensorForm, NumberForm)) else tree

        arguments = fill(call.arguments)
        return _function(call.function)(
            *arguments, **{name: fill(tree) for name, tree in call.keywords.items()}
        )

    # Undecomposed, the operation checks its arguments and says what its results must be like.
    expected = invoke(*inputs)
    returns_one = isinstance(expected, torch.Tensor)
    expected = [expected] if returns_one else list(expected)

    def conforming(*values: Any) -> list[torch.Tensor | None]:
        results = [invoke(*values)] if returns_one else invoke(*values)
        return [_conform(result, model) for result, model in zip(results, expected, strict=True)]

    module = make_fx(conforming, decomposition_table=decompositions)(*inputs)
    module.graph.eliminate_dead_code()
    module.graph.output_node().meta.update(
        user_visible_output_idxs=[index for index, model in enumerate(expected) if model is not None],
        original_output_strides=[None if model is None else model.stride() for model in expected],
    )
    return module, returns_one


def _conform(result: torch.Tensor | None, model: torch.Tensor | None) -> torch.Tensor | None:
    if result is None or model is None:
        return None
    if result.shape != model.shape:
        raise NotImplementedError("its decomposition gives a result of another shape")
    return result.to(model.dtype)


def _check_lowering(graph: GraphLowering, call: Call) -> None:
    called = [node.op_overload for node in graph.operations if getattr(node, "op_overload", None)]
    if any(str(operation) == call.function for operation in called):
        raise NotImplementedError("Inductor has no lowering for it")
    if graph.constants or "cpu" in graph.device_types or (called and graph.by_value):
        raise NotImplementedError("Inductor's lowering of it needs the CPU")


def _kernels_in(wrapper: str) -> list[tuple[str, str]]:
    return re.findall(r"async_compile\.triton\('(\w+)', '''(.*?)'''", wrapper, re.DOTALL)


def _call_function_in(wrapper: str) -> str:
    """The function that allocates and launches, fit to run on any device and without Inductor."""
    functions = (node for node in ast.walk(ast.parse(wrapper)) if isinstance(node, ast.FunctionDef))
    function = next(node for node in functions if node.name == "call")
    function.args.args = function.args.args[-1:]
    source = ast.unparse(function)
    for pattern, replacement in (
        (r"with torch\.cuda\._DeviceGuard\(0\)", "if True"),
        (r"torch\.cuda\.set_device\(0\)", "pass"),
        (r"device\(type='cuda', index=0\)", "torch.device('cuda')"),
        (r"assert_size_stride\((buf\d+),", r"\1 = with_layout(\1,"),
        (r"assert_size_stride\(.*", "pass"),
    ):
        source = re.sub(pattern, replacement, source)
    return source


def _compile_kernel(name: str, source: str, backend: Backend, narrow: bool) -> ProgramKernel:
    tuner = getattr(PyCodeCache.load(source), name)
    if tuner.inductor_meta["grid_type"] != "Grid1D":
        raise NotImplementedError(f"Inductor chose a {tuner.inductor_meta['grid_type']}")
    signature = tuner.triton_meta["signature"]
    launch_arguments = [parameter for parameter in signature if not parameter.endswith("BLOCK")]
    types = {parameter: type_ for parameter, type_ in signature.items() if type_ != "constexpr"}
    if narrow and signature["xnumel"] != "i64" and signature.get("r0_numel") != "i64":
        types |= {parameter: "i32" for parameter in types if parameter.startswith("ks")}
    blocks = _blocks(source, backend.target.warp_size)
    constants = tuner.triton_meta["constants"] | {
        block: blocks[block] for block in blocks if block in signature
    }
    kernel = backend.compile(tuner.fn, types, constants, waves=1)
    passed = tuple(map(launch_arguments.index, types))
    return ProgramKernel(kernel, passed, launch_arguments.index("xnumel"), blocks["XBLOCK"])


def _blocks(source: str, lanes: int) -> dict[str, int]:
    """One wave to a workgroup, which needs no barriers, with its lanes along contiguous memory."""
    if "@triton_heuristics.pointwise" in source:
        return {"XBLOCK": lanes * _ELEMENTS_PER_LANE}
    if "ReductionHint.OUTER" in source:
        return {"XBLOCK": lanes, "R0_BLOCK": 1}
    return {"XBLOCK": 1, "R0_BLOCK": lanes}
