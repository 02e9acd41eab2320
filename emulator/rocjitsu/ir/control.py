"""Branches and loops in generated code. The Python under them runs once, to emit it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U32, Int, IntT, Mask, V, Value, where
from rocjitsu.ir.vectors import any_lane

_WEIGHTS = {
    None: "",
    True: ', !prof !{!"branch_weights", i32 1000, i32 1}',
    False: ', !prof !{!"branch_weights", i32 1, i32 1000}',
}


def parameter(kind: type[V], *, exclusive: bool = False, size: int = 0) -> V:
    """The function's next parameter.

    What an `exclusive` pointer reaches is reached in no other way. If its `size` is given too, LLVM may keep
    that memory in registers around a loop.
    """
    sized = f" writable dereferenceable({size})" if size else ""
    return kind(current().parameter(kind.element, f"noalias{sized}" if exclusive else ""))


def leave(result: Value) -> None:
    """Return from the function."""
    current().leave(result.ir_type(result.lanes), result.ir)


def call_pointer(function: Pointer, kind: type[V], *arguments: Value, convention: str = "ccc") -> V:
    return kind.emit(_call(function, kind, arguments, convention))


def tail_call(function: Pointer, kind: type[Value], *arguments: Value) -> None:
    """Jump to a function with the same signature as this one."""
    leave(kind.emit(f"musttail {_call(function, kind, arguments, current().convention)}"))


def _call(function: Pointer, kind: type[Value], arguments: Sequence[Value], convention: str) -> str:
    """The callee keeps no pointer. If it might, LLVM would not hold their memory in registers in a loop."""
    passed = (
        f"ptr captures(none) {each.ir}" if isinstance(each, Pointer) else str(each) for each in arguments
    )
    return f"call {convention} {kind.element} {function.ir}({', '.join(passed)})"


def jump(label: str) -> None:
    current().terminate(f"br label %{label}")


def fork(condition: Mask, taken: str, otherwise: str, *, likely: bool | None = None) -> None:
    """Branch to one of two labels."""
    current().terminate(f"br {condition}, label %{taken}, label %{otherwise}{_WEIGHTS[likely]}")


@contextmanager
def when(condition: Mask, *, likely: bool | None = None) -> Iterator[None]:
    """An `if` on a uniform condition."""
    function = current()
    body, after = function.name("then"), function.name("after")
    fork(condition, body, after, likely=likely)
    function.begin(body)
    yield
    function.begin(after)


def either(
    condition: Mask,
    chosen: Callable[[], Sequence[V] | None],
    otherwise: Callable[[], Sequence[V] | None],
    *,
    likely: bool | None = None,
) -> list[V]:
    """Run one of two pieces of code, and give the values that it gave."""
    function = current()
    labels, after = (function.name("then"), function.name("else")), function.name("after")
    fork(condition, *labels, likely=likely)
    incoming = []
    for label, arm in zip(labels, (chosen, otherwise), strict=True):
        function.begin(label)
        values = arm() or []
        jump(after)
        incoming.append([(value, function.block) for value in values])
    function.begin(after)
    return [
        a.emit(f"phi {a.ir_type(a.lanes)} [{a.ir}, %{from_a}], [{b.ir}, %{from_b}]", a.lanes)
        for (a, from_a), (b, from_b) in zip(*incoming, strict=True)
    ]


def rarely(condition: Mask, chosen: Callable[[], V], otherwise: V) -> V:
    """Like `where`, but `chosen` is only computed if some lane needs it."""
    usual = otherwise.spread(condition.lanes)
    (result,) = either(
        any_lane(condition), lambda: [where(condition, chosen(), usual)], lambda: [usual], likely=False
    )
    return result


class Loop:
    """The labels of a `forever` loop."""

    def __init__(self) -> None:
        self.top, self.end = current().name("loop"), current().name("done")

    def stop_if(self, condition: Mask) -> None:
        rest = current().name("rest")
        fork(condition, self.end, rest)
        current().begin(rest)


@contextmanager
def forever() -> Iterator[Loop]:
    """A loop that runs until `Loop.stop_if` ends it."""
    loop = Loop()
    current().begin(loop.top)
    yield loop
    jump(loop.top)
    current().begin(loop.end)


def count(stop: U32 | int, step: int = 1) -> Iterator[U32]:
    """A loop like `range`."""
    counter = Variable(U32(0))
    with forever() as loop:
        index = counter.value
        loop.stop_if(index >= stop)
        yield index
        counter.value = index + step


def set_bits(bits: IntT) -> Iterator[U32]:
    """A loop over the positions of the bits that are 1, from the lowest."""
    remaining: Variable[Int] = Variable(bits)
    with forever() as loop:
        left = remaining.value
        loop.stop_if(left == 0)
        remaining.value = left & (left - 1)
        yield left.trailing_zeros().to(U32)
