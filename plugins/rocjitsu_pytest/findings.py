"""Fails the test whose GPU work causes a finding."""

import contextlib
import os
import warnings
from collections.abc import Generator
from time import monotonic, sleep  # by name, since tests replace those of the module

import pytest

from rocjitsu_pytest import emulator, journal

# How long to wait for work that a test has left on the GPU. It may be waiting for a later test.
WAIT_SECONDS = 30.0

_POLL_SECONDS = 0.005


class FindingReporter:
    """Asks the emulator for findings after each phase of a test, in the process that runs it."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._worker = getattr(config, "workerinput", {}).get("workerid", journal.NO_WORKER)
        self._pid = os.getpid()
        self._mark = 0
        self._has_faulted = False
        self._has_lasting_work = False
        self._test: journal.RunningTest | None = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.File):
            self._wait_for_gpu(report.nodeid)
            self._add_findings(report)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._test = journal.RunningTest(self._pid, item.nodeid, item.location, self._mark)
        self._test.save(self._worker)
        try:
            return (yield)
        finally:
            self._test = None
            journal.take_running_test(self._worker)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when != "setup":
            self._wait_for_gpu(report.nodeid)
        self._add_findings(report)
        if report.when == "teardown" and self._has_faulted:
            self._exit_after(item, report)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._test and self._worker == journal.NO_WORKER:
            hook = self._config.hook
            journal.append(hook.pytest_report_to_serializable(config=self._config, report=report))

    def _wait_for_gpu(self, nodeid: str) -> None:
        """Waits for the GPU work that a test has left running. Work that outlasts one wait gets no other."""
        deadline = monotonic() + WAIT_SECONDS
        while emulator.findings_since(self._pid, self._mark).is_busy:
            if self._has_lasting_work:
                return
            if monotonic() > deadline:
                self._has_lasting_work = True
                self._warn(nodeid, "GPU work is still under way, so its findings may fail a later test")
                return
            sleep(_POLL_SECONDS)
        self._has_lasting_work = False

    def _add_findings(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        """Makes a report a failure if there have been findings since the last one."""
        update = emulator.findings_since(os.getpid(), self._mark)  # a test may run in a forked process
        self._mark = vars(report)["rocjitsu_mark"] = update.mark
        self._has_faulted |= update.has_faulted
        if update.findings:
            own_failure = ["", report.longreprtext] if report.failed else []
            report.longrepr = "\n".join([*update.findings, *own_failure])
            report.outcome = "failed"
            vars(report).pop("wasxfail", None)

    def _exit_after(self, item: pytest.Item, report: pytest.TestReport) -> None:
        """Ends a process that has faulted, in which every later test would fail.

        Whoever starts the next process logs this last report.
        """
        if self._test is None or os.getpid() != self._pid:
            return
        failure = report.longreprtext if report.failed else ""
        self._test._replace(teardown_failure=failure).save(self._worker)
        with contextlib.suppress(Exception):  # the fixtures that later tests were to share may need the GPU
            item.session._setupstate.teardown_exact(None)
        os._exit(pytest.ExitCode.TESTS_FAILED)

    def _warn(self, nodeid: str, text: str) -> None:
        """Adds a warning to pytest's summary. Unlike `warnings.warn`, `-Werror` cannot make this raise."""
        message = warnings.WarningMessage(pytest.PytestWarning(text), pytest.PytestWarning, "rocjitsu", 0)
        self._config.hook.pytest_warning_recorded.call_historic(
            kwargs={"warning_message": message, "when": "runtest", "nodeid": nodeid, "location": None}
        )
