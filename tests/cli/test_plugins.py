"""The plugins reach whichever Python the command uses."""

import pytest

from rocjitsu.cli.launcher import plugins
from support.running import in_container

WHO_LOADS_TRITON = "import importlib.util; print(type(importlib.util.find_spec('triton').loader).__module__)"


def test_the_newest_python_hands_the_very_first_import_to_the_plugin(tmp_path):
    (tmp_path / "triton.py").touch()
    run = in_container("/usr/bin/python3", "-c", WHO_LOADS_TRITON, env={"PYTHONPATH": tmp_path})
    assert run.stdout == "rocjitsu_torch.activation\n"


@pytest.mark.parametrize(("inherited", "expected"), [({}, "FAST"), ({"MIOPEN_FIND_MODE": "1"}, "1")])
def test_miopen_skips_its_search_unless_the_user_chose_a_mode(inherited, expected):
    assert plugins.environment(inherited)["MIOPEN_FIND_MODE"] == expected
