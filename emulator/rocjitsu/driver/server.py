"""The emulator as its launcher sees it."""

from collections.abc import Callable, Mapping
from typing import Self

from rocjitsu.driver.settings import Settings
from rocjitsu.gpu.activity import Activity


class Server:
    """Serves GPUs, from threads of this process, to every process that has its environment.

    Raises SetupError if it cannot start. `on_failure` is called at most once, from any thread, with
    an unexpected exception of the emulator: the GPUs are then gone, and the run should end.
    `on_warning` gets a line about something that the application asked for and was refused.
    """

    def __init__(
        self,
        settings: Settings,
        activity: Activity,
        on_failure: Callable[[BaseException], None],
        on_warning: Callable[[str], None],
    ) -> None:
        self._settings = settings

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """All the variables for a command that would otherwise have `inherited`."""
        return dict(inherited)

    def close(self) -> None:
        """Stop the GPUs and remove every trace of them. The activity is final afterwards."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
