"""Ties the plugin's set-up to the application's own imports."""


def watch_imports(after: object) -> None:
    """Nothing is watched yet."""
