"""Reads the source that Inductor generates. Where that has changed its form, this fails and says how."""

import ast
import re
from typing import NamedTuple

_EDITS = (
    (r"with torch\.cuda\._DeviceGuard\(0\)", "if True"),
    (r"torch\.cuda\.set_device\(0\)", "pass"),
    (r"device\(type='cuda', index=0\)", "torch.device('cuda')"),
    (r"assert_(?:size_stride|tensor_metadata)\((buf\d+),", r"\1 = with_layout(\1,"),
    (r"assert_size_stride\w*\((?!.*\bbuf\d).*", "pass"),  # of the arguments, which the guard covers
)
# What those edits must leave no trace of: the choice of a device, and a layout that is only asserted.
_LEFTOVER = re.compile(r"torch\.cuda\.\w+|cuda:0|index=0|\bassert_\w+")


class Parts(NamedTuple):
    function: str  # it allocates and launches, on any device and without Inductor
    kernels: list[tuple[str, str]]  # the name and source of each


def take_apart(wrapper: str, operation: str) -> Parts:
    """The kernels are named after `operation`."""
    wrapper = re.sub(r"(triton_[a-z]{3})_fused", rf"\1_{operation}", wrapper)
    kernels = re.findall(r"async_compile\.triton\('(\w+)', '''(.*?)'''", wrapper, re.DOTALL)
    function = _call_function_in(wrapper)
    if leftover := _LEFTOVER.search(function):
        raise RuntimeError(f"Inductor's code has {leftover[0]} in a form that the plugin does not know")
    if missing := set(re.findall(r"(\w+)\.run\(", function)) - {name for name, _ in kernels}:
        raise RuntimeError(f"the plugin cannot find the source of {', '.join(missing)} in Inductor's code")
    return Parts(function, kernels)


def assertions_in(kernel: str) -> tuple[str, ...]:
    """The messages of a kernel's assertions, less the conditions in Inductor's own variables."""
    messages = (
        str(ast.literal_eval(node.args[1])).partition(":")[0]
        for node in ast.walk(ast.parse(kernel))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "tl.device_assert"
    )
    return tuple(dict.fromkeys(messages))


def _call_function_in(wrapper: str) -> str:
    functions = (node for node in ast.walk(ast.parse(wrapper)) if isinstance(node, ast.FunctionDef))
    function = {node.name: node for node in functions}["call"]
    function.args.args = function.args.args[-1:]
    source = ast.unparse(function)
    for pattern, replacement in _EDITS:
        source = re.sub(pattern, replacement, source)
    return source
