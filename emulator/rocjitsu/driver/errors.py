"""How a request of the shim fails."""


class DriverError(Exception):
    """Fails a request with an errno, as a kernel function does by returning a negative one.

    `unsupported` names a feature that only the real driver has. The user is told of it once.
    """

    def __init__(self, errno: int, unsupported: str | None = None) -> None:
        super().__init__(errno, unsupported)
        self.errno = errno
        self.unsupported = unsupported
