"""The answer for code that cannot be rewritten safely."""


class Refused(Exception):
    """The code is sound, but rewriting it might change what it does. This is no failure of the rewriter.

    `pc` is an address in the original code object. It and `kernel` are None if the cause lies in neither.
    """

    def __init__(self, kernel: str | None, pc: int | None, reason: str) -> None:
        super().__init__(kernel, pc, reason)
        self.kernel, self.pc, self.reason = kernel, pc, reason

    def __str__(self) -> str:
        place = [] if self.kernel is None else [self.kernel]
        if self.pc is not None:
            place.append(f"at pc {self.pc:#x}")
        return f"{' '.join(place)}: {self.reason}" if place else self.reason
