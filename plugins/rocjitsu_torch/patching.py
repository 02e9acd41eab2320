"""Changes to PyTorch, Triton and vLLM that fail where a release has renamed what they replace."""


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
