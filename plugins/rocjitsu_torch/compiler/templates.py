"""Makes a kernel of Inductor's a template, which is compiled again with other blocks for a large launch."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from rocjitsu_torch.compiler.messages import Axis, Template

# Unless its result is used, Triton sorts a wave's lanes by address first, which costs more than it saves.
_USED_ATOMIC = r"\1old = \2; tl.inline_asm_elementwise('', '=v,0', [old], old.dtype, False, 1)"


def template_of(
    source: str, types: dict[str, str], constants: dict[str, Any], reduced: int | None
) -> Template:
    axis = Axis.POINTWISE if reduced is None else _contiguous_axis(source)
    return Template(_with_loop_over_blocks(source), types, constants, axis, reduced, "tl.atomic_" in source)


def _with_loop_over_blocks(source: str) -> str:
    """The kernel's module, in which a wave takes `steps` blocks in turn.

    Its other new parameter, WHOLE, says that the blocks divide the sizes, and so need no masks.
    """
    module = ast.parse(source)
    kernel = _kernel_in(module)
    kernel.decorator_list = kernel.decorator_list[-1:]  # triton.jit, without Inductor's autotuner
    module.body = [each for each in module.body if not isinstance(each, ast.Expr)]  # it would seek a driver
    kernel.args.args += [ast.arg("steps"), ast.arg("WHOLE", ast.parse("tl.constexpr", mode="eval").body)]
    first = next(index for index, each in enumerate(kernel.body) if "tl.program_id(0)" in ast.unparse(each))
    body = ast.unparse(ast.Module(kernel.body[first:], [])).replace("tl.program_id(0)", "block")
    body = re.sub(r"\b(xmask|r0_mask) = (\w+ < \w+numel)$", r"\1 = (\2) | WHOLE", body, flags=re.M)
    body = re.sub(r"^( *)(tl\.atomic_add\(.*\))$", _USED_ATOMIC, body, flags=re.M)
    start = "tl.program_id(0) * steps"
    end = f"tl.minimum({start} + steps, (xnumel - 1) // XBLOCK + 1)"
    loop = ast.parse(f"for block in range({start}, {end}): pass").body[0]
    assert isinstance(loop, ast.For)
    loop.body = ast.parse(body).body
    kernel.body[first:] = [loop]
    return ast.unparse(module)


def _contiguous_axis(source: str) -> Axis:
    """The axis along which most of a kernel's loads are contiguous, among those that move with both."""
    lead = 0
    for node in ast.walk(_kernel_in(ast.parse(source))):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "tl.load":
            address = ast.unparse(node.args[0])
            if re.search(r"\bx\d", address) and re.search(r"\br0_\d", address):
                terms = [term.id for term in _terms(node.args[0]) if isinstance(term, ast.Name)]
                lead += sum(term.startswith("x") - term.startswith("r0_") for term in terms)
    return Axis.KEPT if lead > 0 else Axis.REDUCED


def _kernel_in(module: ast.Module) -> ast.FunctionDef:
    """Any functions before it are its helpers."""
    return [node for node in module.body if isinstance(node, ast.FunctionDef)][-1]


def _terms(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        yield from _terms(node.left)
        yield from _terms(node.right)
    else:
        yield node
