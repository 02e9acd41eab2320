"""The Python environment: this checkout, installed editable with PyTorch and the test tools."""

import sys
import tomllib
from pathlib import Path

from rocm_container import sandbox
from rocm_container.host import CHECKOUT
from rocm_container.layers import Draft, layer

_EXTRAS = ("dev", "torch")
_INSTALLED_FIELDS = ("version", "dependencies", "optional-dependencies", "scripts", "entry-points")


def environment(root: Path) -> Path:
    """A virtual environment that serves any checkout with the same requirements."""
    interpreter = _interpreter()
    requirement = f"{sandbox.CHECKOUT_INSIDE}[{','.join(_EXTRAS)}]"

    def build(draft: Draft) -> None:
        def inside(*command: str) -> list[str]:
            return sandbox.as_user(root, draft.folder, command)

        draft.run(
            "creating a Python environment",
            inside(interpreter, "-m", "venv", sandbox.PYTHON_INSIDE),
            f"Start containers/run with another Python than {interpreter}.",
        )
        draft.run(
            "installing rocjitsu and PyTorch",
            inside("python", "-m", "pip", "install", "--editable", requirement),
            "Check the network and pip's configuration.",
        )

    return layer("python", (interpreter, requirement, _installed_metadata()), build)


def _interpreter() -> str:
    """The host's own Python, so that pip picks the same wheels as outside, unless Debian's files hide it."""
    prefix = Path(sys.base_prefix).resolve()
    if sandbox.hides(prefix):
        return "/usr/bin/python3"
    return str(prefix / "bin" / f"python{sys.version_info.major}.{sys.version_info.minor}")


def _installed_metadata() -> list[object]:
    """The parts of pyproject.toml that an editable installation copies."""
    settings = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    return [settings["project"].get(field) for field in _INSTALLED_FIELDS]
