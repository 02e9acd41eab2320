"""The plugins reach whichever Python the command uses."""

from support.running import in_container

WHO_LOADS_TRITON = "import importlib.util; print(type(importlib.util.find_spec('triton').loader).__module__)"


def test_the_newest_python_hands_the_very_first_import_to_the_plugin(tmp_path):
    (tmp_path / "triton.py").touch()
    run = in_container("/usr/bin/python3", "-c", WHO_LOADS_TRITON, env={"PYTHONPATH": tmp_path})
    assert run.stdout == "rocjitsu_torch.activation\n"
