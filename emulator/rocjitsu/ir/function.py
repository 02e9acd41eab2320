"""The LLVM function being written. Operations on values append to the current one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

ENTRY_SYMBOL = "entry"
_ATTRIBUTES = (
    "nounwind"
    ' "no-builtins"'  # or a row of stores would become a call of memset
    ' "frame-pointer"="reserved"'  # or the stack could not be aligned, and spills would straddle cache lines
)

_current: ContextVar["IrFunction"] = ContextVar("function")


class IrFunction:
    """The text of one LLVM function and of the declarations that it needs, written line by line."""

    def __init__(self, vector_bits: int) -> None:
        self.vector_bits = vector_bits  # the width of the host's vector registers
        self.optimized = False  # whether LLVM's optimiser is worth its time
        self.convention = "ccc"
        self.block = "start"
        self.joined: dict[str, tuple[str, str]] = {}  # the halves that 64-bit values were made from
        self.logic: dict[str, tuple[str, str, str]] = {}  # the operation and operands of uniform bit logic
        self._result = "void"
        self._parameters: list[str] = []
        self._globals: dict[str, str] = {}
        self._allocations: list[str] = []
        self._lines: list[str] = []
        self._names = 0
        self._terminated = False

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Make this the current function."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def name(self, prefix: str) -> str:
        """A name that the function does not have yet."""
        self._names += 1
        return f"{prefix}{self._names}"

    def parameter(self, ir_type: str, attributes: str) -> str:
        name = self.name("%parameter")
        self._parameters.append(f"{ir_type} {attributes} {name}")
        return name

    def value(self, instruction: str) -> str:
        """Append an instruction, and give the name of its result."""
        name = self.name("%v")
        self.do(f"{name} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        """Append an instruction. After a terminator, it starts a block that nothing reaches."""
        if self._terminated:
            self.begin(self.name("unreached"))
        self._lines.append(instruction)

    def terminate(self, instruction: str) -> None:
        self.do(instruction)
        self._terminated = True

    def begin(self, label: str) -> None:
        """Start a basic block, which the one before falls into."""
        if not self._terminated:
            self._lines.append(f"br label %{label}")
        self._lines.append(f"{label}:")
        self.block = label
        self._terminated = False

    def leave(self, ir_type: str, ir: str) -> None:
        self._result = ir_type
        self.terminate(f"ret {ir_type} {ir}")

    def allocate(self, ir_type: str) -> str:
        """Reserve memory on the stack, and give the name of its address."""
        name = self.name("%slot")
        self._allocations.append(f"{name} = alloca {ir_type}")
        return name

    def constant(self, definition: str) -> str:
        name = self.name("@table")
        self._globals[name] = f"{name} = private constant {definition}"
        return name

    def declare(self, symbol: str, result: str, parameters: Sequence[str]) -> str:
        name = f'@"{symbol}"'
        linkage = "" if symbol.startswith("llvm.") else "hidden "
        self._globals[name] = f"declare {linkage}{result} {name}({', '.join(parameters)})"
        return name

    def text(self) -> str:
        width = f'"prefer-vector-width"="{self.vector_bits}" "min-legal-vector-width"="{self.vector_bits}"'
        signature = f"{self._result} @{ENTRY_SYMBOL}({', '.join(self._parameters)})"
        header = f"define {self.convention} {signature} {_ATTRIBUTES} {width} {{"
        ending = [] if self._terminated else ["ret void" if self._result == "void" else "unreachable"]
        body = ["start:", *self._allocations, *self._lines, *ending]
        return "\n".join([*self._globals.values(), header, *body, "}"])


def current() -> IrFunction:
    return _current.get()
