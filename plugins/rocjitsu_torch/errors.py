"""How an operation says that it cannot run on the GPU."""


class Unsupported(Exception):
    """There is no GPU form for this call, and nothing has been changed yet.

    The call then goes to the CPU. That is also how wrong arguments get PyTorch's own error.
    """


def require(condition: object, otherwise: str = "its arguments are not valid") -> None:
    if not condition:
        raise Unsupported(otherwise)
