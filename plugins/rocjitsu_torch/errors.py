"""The ways in which an operation does not run on the GPU."""


class Unsupported(Exception):
    """There is no GPU form for this call, and nothing has been changed yet.

    The call then goes to the CPU. That is also how wrong arguments get PyTorch's own error.
    """


class CompilerError(RuntimeError):
    """Inductor or Triton failed in a way that the plugin does not expect. It never leads to a fallback."""


def require(condition: object, otherwise: str = "its arguments are not valid") -> None:
    if not condition:
        raise Unsupported(otherwise)


def refuse_unless(condition: object, message: str) -> None:
    """For the rules that PyTorch has only on GPUs, where the CPU cannot give the error."""
    if not condition:
        raise RuntimeError(message)
