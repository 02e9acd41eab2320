"""Fails the test whose GPU work causes a finding."""

import contextlib
import os
import warnings
from collections.abc import Generator
from time import monotonic, sleep  # by name, since tests replace those of the module

import pytest

from rocjitsu_pytest import attempts, emulator

# How long to wait for work that a test has left on the GPU. It may be waiting for a later test.
PATIENCE_SECONDS = 30.0

_POLL_SECONDS = 0.005


class Watcher:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._worker = getattr(config, "workerinput", {}).get("workerid", attempts.NO_WORKER)
        self._pid = os.getpid()
        self._mark = 0
        self._has_faulted = False
        self._has_lasting_work = False
        self._attempt: attempts.Attempt | None = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.File):
            self._wait_for_gpu(report.nodeid)
            self._blame(report)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._attempt = attempts.Attempt(self._pid, item.nodeid, item.location, self._mark)
        self._attempt.save(self._worker)
        try:
            return (yield)
        finally:
            self._attempt = None
            attempts.take(self._worker)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when != "setup":
            self._wait_for_gpu(report.nodeid)
        self._blame(report)
        if report.when == "teardown" and self._has_faulted:
            self._leave(item, report)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._attempt and self._worker == attempts.NO_WORKER:
            hook = self._config.hook
            attempts.add_to_journal(hook.pytest_report_to_serializable(config=self._config, report=report))

    def _wait_for_gpu(self, nodeid: str) -> None:
        deadline = monotonic() + PATIENCE_SECONDS
        while emulator.news_of(self._pid, self._mark).is_busy:
            if self._has_lasting_work:
                return
            if monotonic() > deadline:
                self._has_lasting_work = True
                self._warn(nodeid, "GPU work is still under way, so its findings may fail a later test")
                return
            sleep(_POLL_SECONDS)
        self._has_lasting_work = False

    def _blame(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        news = emulator.news_of(os.getpid(), self._mark)  # a test may run in a forked process
        self._mark = vars(report)["rocjitsu_mark"] = news.mark
        self._has_faulted |= news.has_faulted
        if news.findings:
            own_failure = ["", report.longreprtext] if report.failed else []
            report.longrepr = "\n".join([*news.findings, *own_failure])
            report.outcome = "failed"
            vars(report).pop("wasxfail", None)

    def _leave(self, item: pytest.Item, report: pytest.TestReport) -> None:
        """Every later test would fail in this process. Whoever starts the next one logs this last report."""
        if self._attempt is None or os.getpid() != self._pid:
            return
        self._attempt._replace(teardown_failure=report.longreprtext if report.failed else "").save(
            self._worker
        )
        with contextlib.suppress(Exception):  # the fixtures that later tests were to share may need the GPU
            item.session._setupstate.teardown_exact(None)
        os._exit(pytest.ExitCode.TESTS_FAILED)

    def _warn(self, nodeid: str, text: str) -> None:
        """Unlike `warnings.warn`, this cannot be made to raise."""
        message = warnings.WarningMessage(pytest.PytestWarning(text), pytest.PytestWarning, "rocjitsu", 0)
        self._config.hook.pytest_warning_recorded.call_historic(
            kwargs={"warning_message": message, "when": "runtest", "nodeid": nodeid, "location": None}
        )
