"""examples/infer.py, with real models. The cases marked `long` run with `pytest -m long`."""

import re
import sys

import pytest

from support.running import CHECKOUT, in_container, on_host

EXAMPLE = CHECKOUT / "examples" / "infer.py"
SMOLLM2, DISTILGPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"
TOLERANCES = {"float32": 1e-3, "float16": 0.3}
HUNG_AFTER_SECONDS = 900


def infer(environment, model, dtype, *options):
    launch, python = (on_host, sys.executable) if environment == "host" else (in_container, "python")
    command = (python, EXAMPLE, model, "--dtype", dtype)
    return launch(*command, options=["--strict", *options], timeout=HUNG_AFTER_SECONDS)


def check_against_the_cpu(run, dtype):
    assert float(re.search(r"logits: (\S+)", run.stdout)[1]) <= TOLERANCES[dtype]
    if dtype == "float32":  # in float16 a close second may win
        assert "8 of 8" in run.stdout


@pytest.mark.parametrize("environment", ["host", "container"])
@pytest.mark.parametrize(
    ("model", "dtype"),
    [
        (SMOLLM2, "float32"),
        pytest.param(SMOLLM2, "float16", marks=pytest.mark.long),
        pytest.param(DISTILGPT2, "float32", marks=pytest.mark.long),
        pytest.param(DISTILGPT2, "float16", marks=pytest.mark.long),
    ],
)
def test_the_model_agrees_with_the_cpu(environment, model, dtype):
    run = infer(environment, model, dtype)
    print(run.stdout, run.stderr.splitlines()[-1])
    check_against_the_cpu(run, dtype)
    assert run.report["cpu_fallbacks"] == {}
    assert run.report["findings"] == []
    if environment == "container":
        kernels = {kernel["name"] for kernel in run.report["kernels"]}
        assert any(name.startswith("Cijk_") for name in kernels)  # for the prompt
        assert kernels & {"matrix_product", "vector_product"} == {"vector_product"}  # for each later token
    if (model, dtype) == (SMOLLM2, "float32"):
        assert "The capital of France is Paris. Paris is the largest city in\n" in run.stdout


@pytest.mark.long
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("arch", ["gfx90a", "gfx950", "gfx1100", "gfx1201"])
def test_on_the_other_targets(arch, dtype):
    environment = "container" if arch == "gfx950" else "host"  # the managed runtime does not know it
    run = infer(environment, SMOLLM2, dtype, "--arch", arch)
    print(run.stdout, run.stderr.splitlines()[-1])
    check_against_the_cpu(run, dtype)


@pytest.mark.long
def test_the_opt_architecture_on_gfx950():
    models = CHECKOUT / "tests" / "pytorch" / "models.py"
    run = in_container(
        "python", models, "opt", options=["--strict", "--arch", "gfx950"], timeout=HUNG_AFTER_SECONDS
    )
    print(run.stdout, run.stderr.splitlines()[-1])
    assert run.report["dispatches"] > 0


def test_it_does_not_if_no_kernel_runs():
    run = infer("host", SMOLLM2, "float32", "--dry-run")
    with pytest.raises(AssertionError):
        check_against_the_cpu(run, "float32")
