"""When the plugin switches itself on, and what it says when it cannot."""

import importlib.util
import sys
import venv
from pathlib import Path

from rocjitsu_torch import build
from support.running import execute, on_host

TORCH = Path(importlib.util.find_spec("torch").origin).parent


def pretend_torch(folder, version):
    (folder / "torch").mkdir()
    (folder / "torch" / "__init__.py").write_text("from . import _C")
    (folder / "torch" / "_C.py").touch()
    (folder / "torch" / "version.py").write_text(version)


def test_without_rocjitsu_run_nothing_changes():
    script = "import rocjitsu_torch, torch; print(torch.version.hip)"
    assert execute(sys.executable, "-c", script).stdout == "None\n"


def test_a_python_without_torch_loads_nothing_and_keeps_its_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("OWNER = 'user'")
    script = "import sys, sitecustomize; print(sitecustomize.OWNER, sorted(sys.modules))"
    alone = execute(sys.executable, "-c", script, env={"PYTHONPATH": tmp_path})
    assert on_host(sys.executable, "-c", script, env={"PYTHONPATH": tmp_path}).stdout == alone.stdout


def test_it_works_in_an_environment_without_rocjitsu_and_in_child_processes(tmp_path):
    venv.create(tmp_path)
    child = "import torch; print((torch.arange(3, device='cuda') * 2).tolist())"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    run = on_host(
        tmp_path / "bin" / "python", "-c", parent, env={"PYTHONPATH": TORCH.parent}, options=["--strict"]
    )
    assert run.stdout == "[0, 2, 4]\n"


def test_it_reaches_workers_that_are_started_as_inductors_are():
    worker = (
        "import os, torch; ask = torch.cuda.is_available; ask(); os.wait() if os.fork() else print(ask())"
    )
    parent = f"""
import os, subprocess, sys
variables = os.environ | {{"PYTHONPATH": os.pathsep.join(sys.path)}}
subprocess.run([sys.executable, "-c", {worker!r}], env=variables, check=True)
"""
    assert on_host(sys.executable, "-c", parent).stdout == "True\n"


def test_a_rocm_build_is_left_alone(tmp_path):
    pretend_torch(tmp_path, "__version__ = '2.13.0+rocm7.2'; hip = '7.2.53211'")
    script = "import sys, torch; print('rocjitsu_torch.dispatch' in sys.modules, hasattr(torch, 'cuda'))"
    assert on_host(sys.executable, "-c", script, env={"PYTHONPATH": tmp_path}).stdout == "False False\n"


# PyTorch 2.9.1's options, which lack `deterministic`. As there, setting an unknown one raises.
OLDER_INDUCTOR_CONFIG = """
import sys, types

class Options(types.ModuleType):
    def __setattr__(self, name, value):
        getattr(self, name)
        super().__setattr__(name, value)

triton = types.SimpleNamespace(autotune_pointwise=True)
dynamic_scale_rblock = shape_padding = True
sys.modules[__name__].__class__ = Options
"""


def test_defaults_that_a_release_lacks_are_skipped_with_a_warning(tmp_path):
    pretend_torch(tmp_path, "__version__ = '2.9.1+rocm6.4'; hip = '6.4.43484'")
    (tmp_path / "torch" / "_inductor").mkdir()
    (tmp_path / "torch" / "_inductor" / "config.py").write_text(OLDER_INDUCTOR_CONFIG)
    (tmp_path / "triton.py").write_text("__version__ = '3.7.0'")
    script = "import triton, torch._inductor.config as c; print(c.triton.autotune_pointwise, c.shape_padding)"
    run = on_host(sys.executable, "-c", script, env={"PYTHONPATH": tmp_path})
    assert run.stdout == "False False\n"
    assert "cannot set torch._inductor.config.deterministic" in run.stderr
    assert "cannot set triton.runtime.autotuner.Autotuner" in run.stderr


def test_an_untested_version_warns_and_a_missing_compiler_says_what_to_install(tmp_path):
    pretend_torch(tmp_path, "__version__ = '2.2.0'; hip = None")
    variables = {"PYTHONPATH": tmp_path, "CXX": "no-such-compiler"}
    run = on_host(sys.executable, "-c", "import torch", env=variables, check=False)
    assert run.status == 1
    assert "tested with torch 2.12 to 2.14, and this is 2.2.0" in run.stderr
    assert "found no no-such-compiler. Install g++" in run.stderr


def test_the_native_part_builds_without_warnings(tmp_path):
    build.compile_objects(TORCH, tmp_path, "-Werror", "-fsyntax-only")
