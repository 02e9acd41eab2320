"""The generated code that all of an engine's kernels share."""

from rocjitsu.engine.forms import Setting
from rocjitsu.engine.handlers import threaded
from rocjitsu.engine.native.library import Library
from rocjitsu.engine.steps import Steps
from rocjitsu.isa.features import Target
from rocjitsu.isa.steppings import ONLY_ON_B0


class Toolkit:
    def __init__(
        self,
        library: Library,
        target: Target,
        fast_paths: bool,
        promote_after: int | None,
        stepping: str | None,
    ) -> None:
        self.library = library
        self.target = target
        self.stub_handler = library.address(threaded.untranslated())
        self.promote_after = promote_after if fast_paths else None
        self._fast_paths = fast_paths
        self._lacking = ONLY_ON_B0 if stepping == "a0" else frozenset()
        self._steps: dict[Setting, Steps] = {}

    def steps(self, lanes: int, mode: int) -> Steps:
        setting = Setting(self.target, lanes, mode, self._fast_paths)
        if setting not in self._steps:
            self._steps[setting] = Steps(self.library, setting, self._lacking)
        return self._steps[setting]
