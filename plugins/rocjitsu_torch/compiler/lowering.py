"""Has Inductor lower one call to Triton kernels, and to the Python function that launches them."""

import re
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._inductor.codecache import PyCodeCache
from torch._inductor.debug import DebugContext
from torch._inductor.exc import LoweringException, MissingOperatorWithDecomp, MissingOperatorWithoutDecomp
from torch._inductor.graph import GraphLowering
from torch._inductor.virtualized import V
from torch._subclasses.fake_tensor import (
    DataDependentOutputException,
    DynamicOutputShapeException,
    FakeTensorMode,
    UnsupportedOperatorException,
)
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, ShapeEnv
from triton.compiler import CompilationError

from rocjitsu_torch.compiler import inductor_setup, templates, tracing, wrappers
from rocjitsu_torch.compiler.code_objects import Backend
from rocjitsu_torch.compiler.messages import Parameter, Program, ProgramKernel, ProgramRequest, Refusal

_ELEMENTS_PER_LANE = 4  # enough to outweigh starting a wave; more only slows the compiler
_INT32_MAX = 2**31 - 1

# How PyTorch says that it has no way to trace or lower an operation.
_LIMITS = (
    NotImplementedError, MissingOperatorWithDecomp, MissingOperatorWithoutDecomp,
    DataDependentOutputException, DynamicOutputShapeException, GuardOnDataDependentSymNode,
    UnsupportedOperatorException,
)  # fmt: skip
# How code that expects integers fails on symbolic sizes.
_NEEDS_FIXED_SIZES = (RuntimeError, TypeError, AssertionError, CompilationError, *_LIMITS)


def compile_program(request: ProgramRequest, backend: Backend) -> Program | Refusal:
    decompositions = inductor_setup.prepare(backend.target.arch, backend.target.warp_size)
    torch.set_default_dtype(request.call.default_dtype)
    try:
        return _compile(request, backend, decompositions, symbolic=True)
    except _NEEDS_FIXED_SIZES as error:  # a fault that has another cause comes again below
        if not isinstance(obstacle := _cause_of(error), _NEEDS_FIXED_SIZES):
            raise
    try:
        program = _compile(request, backend, decompositions, symbolic=False)
        return program._replace(why_fixed=f"{type(obstacle).__name__}: {_first_line(obstacle)}")
    except (LoweringException, *_LIMITS) as error:
        if not isinstance(cause := _cause_of(error), _LIMITS):
            raise
        return Refusal(_only_these_sizes(request), _reason_for(cause))


def _cause_of(error: Exception) -> BaseException | None:
    return error.__context__ if isinstance(error, LoweringException) else error


def _reason_for(limit: Exception) -> str:
    if isinstance(limit, NotImplementedError) and str(limit):
        return _first_line(limit)
    return f"Inductor has no lowering for it ({type(limit).__name__})"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _only_these_sizes(request: ProgramRequest) -> str:
    return f"list(L.values()) == {request.symbols}"


def _compile(request: ProgramRequest, backend: Backend, decompositions: Any, symbolic: bool) -> Program:
    shapes = ShapeEnv(duck_shape=False, allow_scalar_outputs=False, allow_dynamic_output_shape_ops=False)
    fake_mode = FakeTensorMode(shape_env=shapes, allow_fallback_kernels=False)
    with fake_mode, V.set_fake_mode(fake_mode), enable_python_dispatcher(), torch.no_grad():
        trace = tracing.trace(request, shapes if symbolic else None, decompositions)
        wrapper = _lower(trace, shapes, request.call.function)
    # Reports name kernels, so these are named after their operation.
    operation = request.call.function.removeprefix("aten.").partition(".")[0].strip("_")
    parts = wrappers.take_apart(wrapper, operation)
    # Inductor makes sizes 64 bits wide to be safe. Dividing by those is slow, so they are guarded instead.
    narrow = all(bool(symbol <= _INT32_MAX) for symbol in trace.symbols)
    kernels = tuple(_compile_kernel(name, source, backend, narrow) for name, source in parts.kernels)
    guard = shapes.produce_guards_expression(trace.symbols) if symbolic else _only_these_sizes(request)
    return Program(guard or "True", parts.function, kernels, trace.returns_one)


def _lower(trace: tracing.Trace, shapes: ShapeEnv, function: str) -> str:
    class Lowering(GraphLowering):
        def is_unspec_arg(self, name: str) -> bool:
            return name in trace.by_value

    inputs = [*trace.symbols, *trace.tensors]
    graph = Lowering(trace.module, inputs, shape_env=shapes, is_inference=True)
    with V.set_graph_handler(graph), V.set_debug_handler(DebugContext()), V.set_extern_kernel_nodes([]):
        graph.run(*inputs)
        called = {str(op) for node in graph.operations if (op := getattr(node, "op_overload", None))}
        if function in called:
            raise NotImplementedError("Inductor has no lowering for it")
        if graph.constants or "cpu" in graph.device_types or (called and trace.by_value):
            raise NotImplementedError("Inductor's lowering of it needs the CPU")
        return graph.codegen()[0].value


def _compile_kernel(name: str, source: str, backend: Backend, narrow: bool) -> ProgramKernel:
    source = re.sub(r", num_stages ?= ?\d+", "", source)  # an emulated load has no latency to hide
    tuner = getattr(PyCodeCache.load(source), name)
    if tuner.inductor_meta["grid_type"] != "Grid1D":
        raise NotImplementedError(f"Inductor chose a {tuner.inductor_meta['grid_type']}")
    signature = tuner.triton_meta["signature"]
    launch_arguments = [parameter for parameter in signature if not parameter.endswith("BLOCK")]
    types = {parameter: type_ for parameter, type_ in signature.items() if type_ != "constexpr"}
    if narrow and signature["xnumel"] != "i64" and signature.get("r0_numel") != "i64":
        types |= {parameter: "i32" for parameter in types if parameter.startswith("ks")}
    blocks = _blocks(source, backend.target.warp_size)
    if signature["xnumel"] == "constexpr" or "XBLOCK" not in signature:
        blocks["XBLOCK"] = 1  # Inductor leaves out the mask when there is only one element
    constants = tuner.triton_meta["constants"] | {
        block: blocks[block] for block in blocks if block in signature
    }
    parameters = {parameter: Parameter(type_) for parameter, type_ in types.items()}
    try:
        kernel = backend.compile(tuner.fn, parameters, constants)
    except NotImplementedError as error:  # it must not pass for one of Inductor's limits
        raise RuntimeError(f"Triton cannot compile {name}") from error
    passed = tuple(map(launch_arguments.index, types))
    extent = launch_arguments.index("xnumel")
    template = None
    if blocks.keys() <= signature.keys():
        reduced = launch_arguments.index("r0_numel") if "r0_numel" in signature else None
        template = templates.template_of(source, types, tuner.triton_meta["constants"], reduced)
    return ProgramKernel(kernel, passed, extent, blocks["XBLOCK"], wrappers.assertions_in(source), template)


def _blocks(source: str, lanes: int) -> dict[str, int]:
    """A workgroup is one wave, with its lanes along contiguous memory."""
    if "@triton_heuristics.pointwise" in source:
        return {"XBLOCK": lanes * _ELEMENTS_PER_LANE}
    if "ReductionHint.OUTER" in source:
        return {"XBLOCK": lanes, "R0_BLOCK": 1}
    return {"XBLOCK": 1, "R0_BLOCK": lanes}
