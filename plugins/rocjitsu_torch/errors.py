"""The ways in which an operation does not run on the GPU."""


class Unsupported(Exception):
    """There is no GPU form for this call, and nothing has been changed yet.

    The call then goes to the CPU. That is also how wrong arguments get PyTorch's own error.
    """


class CompilerError(RuntimeError):
    """Inductor or Triton failed in a way that the plugin does not expect. It never leads to a fallback."""


def require(condition: object, otherwise: str = "its arguments are not valid") -> None:
    """Unless the condition holds, the call goes to the CPU, which runs it or raises PyTorch's error."""
    if not condition:
        raise Unsupported(otherwise)


def raise_unless(condition: object, message: str) -> None:
    """Enforces a rule that PyTorch has only on GPUs, for which the CPU cannot give the error."""
    if not condition:
        raise RuntimeError(message)
