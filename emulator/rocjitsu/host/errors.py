"""How setting up a run fails."""


class SetupError(Exception):
    """The emulator cannot start. The message says what to do about it."""
