"""`rocjitsu-run`: start the emulator, run a command on it, and end as the command ends."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from typing import NoReturn

from rocjitsu import runtime
from rocjitsu.checks.checker import Checks
from rocjitsu.cli import limits, streams
from rocjitsu.cli.launcher import live_line, plugins, report
from rocjitsu.cli.launcher.command import (
    CannotStartError,
    Command,
    Ending,
    Interrupted,
    interrupt_on_signals,
    locate,
)
from rocjitsu.cli.launcher.outputs import OutputFile
from rocjitsu.cli.launcher.trace import Trace
from rocjitsu.cli.options import OWN_FAILURE, REPORT, TRACE, Options, parse
from rocjitsu.driver.client import shim_library
from rocjitsu.engine.native.host import UnsupportedHost, this_host
from rocjitsu.gpu.activity import Activity
from rocjitsu.host import cache, eviction, text
from rocjitsu.host.errors import SetupError

_KERNEL_AT_FAULT = 1


def main() -> NoReturn:
    streams.reserve_descriptors()
    with streams.printing(OWN_FAILURE):
        options = parse(sys.argv[1:])
    try:
        ending = _run_and_report(options)
    except Interrupted as interruption:
        ending = Ending.by_signal(interruption.number)
    except Exception as error:
        ending = _fail(error)
    ending.carry_out()


def _run_and_report(options: Options) -> Ending:
    started = time.monotonic()
    report_file = OutputFile(options.report, "report") if options.report else None
    trace = Trace(options.trace) if options.trace else None
    activity = Activity(
        on_finding=lambda finding: text.say(report.describe_finding(finding)),
        on_span=trace.add if trace else None,
    )
    checks = Checks(options.checks, counting=report_file is not None)
    tenancy, command_ran = None, False
    try:
        interrupt_on_signals()
        _check_machine(options)
        tenancy = _join_cache()
        ending = _run(options, activity, checks)
        command_ran = True
    except CannotStartError as error:
        text.say(str(error))
        ending = Ending(error.status)
    except Exception as error:
        ending = _fail(error)
    except Interrupted as interruption:
        ending = Ending.by_signal(interruption.number)
    if activity.findings and ending.status == 0:
        ending = Ending(_KERNEL_AT_FAULT)

    outcome = report.Outcome(options, activity, checks, ending, time.monotonic() - started)
    if command_ran:
        for line in report.summary(outcome):
            text.say(line)
    if report_file:
        report.write(outcome, report_file)
    if trace:
        trace.close()
    if tenancy and ending.signal is None:  # whoever sent a signal is waiting
        tenancy.end()
    return ending


def _check_machine(options: Options) -> None:
    limits.check()
    if not options.settings.dry_run:
        this_host()


def _join_cache() -> eviction.Tenancy:
    try:
        return eviction.Tenancy()
    except ValueError as error:
        raise SetupError(str(error)) from None


def _run(options: Options, activity: Activity, checks: Checks) -> Ending:
    executable = locate(options.command[0])
    chosen = runtime.choose(options.rocm, options.settings.model.target, executable)
    environment = _environment(options, chosen, os.environ)
    shim = shim_library.build()  # while a signal can still cut it short
    command = Command(executable, options.command)
    failures: list[BaseException] = []

    def on_failure(failure: BaseException) -> None:
        failures.append(failure)
        command.abandon()

    # Only now: some libraries start threads when they are imported, and `Command` has to come first.
    from rocjitsu.driver.server import Server

    line = live_line.LiveLine(activity)
    settings = options.settings._replace(new_checker=checks.for_process)
    rewriter: Callable[[bytes], bytes] | None = None
    if settings.translate_to:
        from rocjitsu.rewrite.translate.loading import Translator

        rewriter = Translator(settings.model.target, settings.translate_to, activity.set_status, text.say)
    if options.instrument:
        from rocjitsu.checks.block_counts import BlockCounts

        checks.blocks = rewriter = BlockCounts(text.say, then=rewriter, on_status=activity.set_status)
    with Server(settings, activity, on_failure, text.say, rewriter, shim) as server:
        command.start(server.environment(environment), live_line.TICK_SECONDS)
        limits.allow_all_open_files()
        try:
            ending = command.wait(on_tick=line.tick, on_suspend=line.hide)
        finally:
            line.hide()
    return _fail(failures[0], expected=(SetupError,)) if failures else ending


def _environment(options: Options, chosen: runtime.Runtime, inherited: Mapping[str, str]) -> dict[str, str]:
    environment = chosen.environment(inherited)
    for option in (REPORT, TRACE):  # or a nested run would write to the same file
        environment.pop(option.variable, None)
    environment["ROCJITSU_ARCH"] = options.settings.model.target.name
    environment["ROCJITSU_STRICT"] = str(int(options.strict))
    environment["ROCJITSU_AUTOTUNE"] = options.autotune
    environment["ROCJITSU_CACHE_DIR"] = str(cache.root())
    if "memory" in options.checks:  # then every tensor is an allocation of its exact size
        environment |= {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "PYTORCH_NO_HIP_MEMORY_CACHING": "1"}
    return environment | plugins.environment(environment)


def _fail(
    error: BaseException, expected: tuple[type[Exception], ...] = (SetupError, UnsupportedHost, OSError)
) -> Ending:
    if explanation := limits.shortage(error) or (isinstance(error, expected) and str(error)):
        for line in explanation.splitlines():
            text.say(line)
    else:
        text.write("".join(traceback.format_exception(error)))
        text.say("the emulator failed, so the run was stopped. This is a bug in rocjitsu: please report it")
    return Ending(OWN_FAILURE)


if __name__ == "__main__":
    main()
