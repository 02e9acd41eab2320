"""Runs on_gpu/check_settings.py under rocjitsu-run."""

import sys
from pathlib import Path

from support.running import on_host
from vllm_plugin.common import HUNG_AFTER_SECONDS, LOOPBACK_ONLY

CHECKS = Path(__file__).with_name("on_gpu") / "check_settings.py"


def test_defaults_and_what_overrides_them():
    pytest = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", CHECKS)
    run = on_host(*pytest, options=["--gpus", "2"], env=LOOPBACK_ONLY, timeout=HUNG_AFTER_SECONDS)
    assert "12 passed" in run.stdout
