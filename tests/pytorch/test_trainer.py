"""transformers' Trainer, with its default optimiser, on the GPU against the CPU."""

import json
import sys
from pathlib import Path

import pytest

from support.running import execute, on_host

pytestmark = pytest.mark.long

TRAINER = (sys.executable, Path(__file__).with_name("trainer.py"))
TOLERANCE = 0.01
HUNG_AFTER_SECONDS = 900


def losses_of(run):
    return json.loads(run.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def expected():
    losses = losses_of(execute(*TRAINER, "cpu"))
    assert len(losses) == 50 and losses[-1] < losses[0] / 2
    return losses


def test_fifty_bfloat16_steps_follow_the_cpu(expected):
    run = on_host(*TRAINER, "cuda", options=["--strict"], timeout=HUNG_AFTER_SECONDS)
    losses = losses_of(run)
    difference = max(abs(one - other) for one, other in zip(losses, expected, strict=True))
    print(f"the loss goes from {losses[0]:.3f} to {losses[-1]:.3f}, within {difference:.2g} of the CPU's")
    assert losses == pytest.approx(expected, abs=TOLERANCE)
    assert run.report["findings"] == []


def test_they_do_not_if_no_kernel_runs(expected):
    losses = losses_of(
        on_host(*TRAINER, "cuda", options=["--strict", "--dry-run"], timeout=HUNG_AFTER_SECONDS)
    )
    assert len(losses) == len(expected)
    assert losses != pytest.approx(expected, abs=TOLERANCE)
