"""Changes to PyTorch, Triton and vLLM that fail where a release has renamed what they replace."""

import operator
import warnings
from typing import Any


class PatchError(RuntimeError):
    """The installed release lacks something that the plugin must replace."""


def patch(owner: object, name: str, value: object) -> None:
    """Replace an attribute of a module, class or object. A plain assignment would add it unnoticed."""
    if not hasattr(owner, name):
        title = getattr(owner, "__name__", type(owner).__name__)
        raise PatchError(
            f"rocjitsu must replace {title}.{name}, which this release does not have."
            " docs/pytorch.md lists the versions that work."
        )
    setattr(owner, name, value)


def can_set(owner: object, path: str) -> bool:
    """Whether this release has the dotted name. For changes that only save time, so its lack is a warning."""
    try:
        operator.attrgetter(path)(owner)
    except AttributeError:
        title = getattr(owner, "__name__", type(owner).__name__)
        warnings.warn(f"rocjitsu cannot set {title}.{path}, which this release does not have", stacklevel=1)
        return False
    return True


def set_default(owner: object, path: str, value: object) -> None:
    """Change a setting that the application can do without, if this release has it."""
    if can_set(owner, path):
        parent, _, name = path.rpartition(".")
        setattr(operator.attrgetter(parent)(owner) if parent else owner, name, value)
        set_for_other_threads(owner, path, value)


def set_for_other_threads(config: object, path: str, value: object) -> None:
    """Newer releases of PyTorch keep an assigned option to its thread, and backward passes run on others."""
    option: Any = getattr(config, "_config", {}).get(path)
    if hasattr(option, "default"):
        option.default = value
