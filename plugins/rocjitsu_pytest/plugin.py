"""What every pytest loads: the options and the marker. The rest is imported only for `--rocjitsu`.

pytest (launcher.py) > rocjitsu-run > supervisor.py > pytest (findings.py) > xdist's workers (findings.py)
"""

import argparse

import pytest

INSIDE = "--rocjitsu-inside"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("rocjitsu", "emulated AMD GPUs")
    group.addoption(
        "--rocjitsu",
        metavar="TARGETS",
        help="run the tests on each of these emulated GPUs, such as gfx942 or mi300x,gfx1201;"
        " a test fails if its GPU work causes a finding",
    )
    group.addoption(
        "--rocjitsu-check",
        metavar="LIST",
        help="also look for these kinds of bug in kernels: memory, races, hazards or all",
    )
    group.addoption(INSIDE, action="store_true", help=argparse.SUPPRESS)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    options = early_config.known_args_namespace
    if options.rocjitsu_inside or options.help or options.version:
        return
    if options.rocjitsu is not None:
        from rocjitsu_pytest.launcher import TargetLauncher

        early_config.pluginmanager.register(TargetLauncher(early_config), "rocjitsu-launcher")
        # This process has no GPU, so it must not load the suite's conftest.py, nor meet that file's options.
        options.noconftest = True
        args.clear()
    elif options.rocjitsu_check is not None:
        raise pytest.UsageError("--rocjitsu-check needs a target, as in --rocjitsu gfx942")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rocjitsu(*targets): with --rocjitsu, skip the test on other targets")
    if config.getoption(INSIDE):
        from rocjitsu_pytest import findings, recovery, targets

        config.pluginmanager.register(targets, "rocjitsu-targets")
        config.pluginmanager.register(findings.FindingReporter(config), "rocjitsu-findings")
        config.pluginmanager.register(recovery.Recovery(config), "rocjitsu-recovery")
