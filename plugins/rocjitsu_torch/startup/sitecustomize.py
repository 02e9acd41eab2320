"""Run at start-up by every Python below rocjitsu-run, whatever its version and environment.

It imports nothing that Python has not loaded already, until the application asks for torch or Triton.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

_HERE = os.path.dirname(os.path.abspath(__file__))


class _Tripwire:
    """An import finder that hands over to the plugin when one of its subjects is first looked for."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in ("torch", "triton") or "rocjitsu_torch.activation" in sys.modules:
            return None
        _load_plugin()
        import importlib.util

        # Afresh: since Python 3.14, a search that is under way does not see the plugin's new finder.
        return importlib.util.find_spec(name)


def _load_plugin() -> None:
    import importlib.util

    # By location: this Python need not have rocjitsu installed.
    package = os.path.join(os.path.dirname(_HERE), "__init__.py")
    spec = importlib.util.spec_from_file_location("rocjitsu_torch", package)
    assert spec and spec.loader
    spec.loader.exec_module(sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec)))
    from rocjitsu_torch import activation

    activation.watch_imports(after=_TRIPWIRE)


def _run_hidden_sitecustomize() -> None:
    """Import the module of this name that Python would have found without us."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)
        sys.path.insert(0, _HERE)  # Inductor, among others, makes its workers' PYTHONPATH of this list


_TRIPWIRE = _Tripwire()
sys.meta_path.insert(0, _TRIPWIRE)
_run_hidden_sitecustomize()
