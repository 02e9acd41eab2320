"""Switches on the plugins that run inside the application."""

import os
from collections.abc import Mapping

import rocjitsu_torch


def environment(inherited: Mapping[str, str]) -> dict[str, str]:
    """The variables that make every Python below rocjitsu-run load the plugin when it imports torch.

    Only a folder with a `sitecustomize` module joins the path, so that a Python of another
    environment sees none of our dependencies.
    """
    startup = os.path.join(os.path.dirname(rocjitsu_torch.__file__), "startup")
    path = inherited.get("PYTHONPATH")
    others = [entry for entry in path.split(os.pathsep) if entry != startup] if path else []
    return {"PYTHONPATH": os.pathsep.join([startup, *others])}
