"""The device works on the oldest and the newest release of PyTorch that the docs name.

Each is PyPI's CUDA build with its own Triton, as users get it. That takes about 5 GB in build/.
"""

import venv
from pathlib import Path

import pytest

from support.running import CHECKOUT, execute, on_host

pytestmark = pytest.mark.long

CHECKS = Path(__file__).with_name("on_gpu")
HUNG_AFTER_SECONDS = 1800


@pytest.fixture(scope="module", params=["2.12.1", "2.14.1"])
def python(request):
    folder = CHECKOUT / "build" / f"torch-{request.param}"
    interpreter = folder / "bin" / "python"
    if not interpreter.exists():
        venv.create(folder, with_pip=True)
    packages = (f"torch=={request.param}", "transformers>=5", "numpy", "pytest")
    execute(interpreter, "-m", "pip", "install", "--no-compile", *packages, timeout=HUNG_AFTER_SECONDS)
    return interpreter


def run_strictly(*command):
    run = on_host(*command, options=["--strict", "--gpus=2"], timeout=HUNG_AFTER_SECONDS)
    assert run.report["dispatches"] > 0 and run.report["findings"] == []
    assert "rocjitsu is tested with" not in run.stdout + run.stderr
    return run


def test_the_example_gives_the_cpus_tokens(python):
    run = run_strictly(python, CHECKOUT / "examples" / "infer.py")
    assert "8 of 8" in run.stdout and "] Warning:" not in run.stderr  # the form of warnings from C++


def test_the_checks_pass(python):
    subjects = ("cuda_module", "streams", "device", "graphs", "peers", "training", "compilers")
    files = [CHECKS / f"check_{subject}.py" for subject in subjects]
    run_strictly(python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--confcutdir", CHECKS, *files)
