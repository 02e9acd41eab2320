"""How a request fails."""


class Refused(Exception):
    """The application gets this errno. `unsupported` names something that only the real driver can do."""

    def __init__(self, errno: int, unsupported: str | None = None) -> None:
        super().__init__(errno, unsupported)
        self.errno = errno
        self.unsupported = unsupported
