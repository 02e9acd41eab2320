"""Carries a session on after a GPU fault has ended the process that ran its tests."""

import hashlib
import itertools
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from rocjitsu_pytest import emulator, journal


def _fault_marker(nodeid: str) -> Path:
    """A file whose existence says that a GPU fault has ended this test."""
    return emulator.scratch_file(hashlib.sha256(ascii(nodeid).encode()).hexdigest())


class Recovery:
    """Completes the reports of a process that died, with or without xdist."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        # For each of xdist's workers.
        self._last_logged: dict[str, journal.ReportFields] = {}
        self._missing: dict[str, journal.ReportFields] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if node := getattr(report, "node", None):
            self._last_logged[node.gateway.id] = {**vars(report), "nodeid": report.nodeid}

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        worker = node.gateway.id
        if fields := journal.missing_report(worker, self._last_logged.get(worker, {})):
            self._missing[worker] = fields
            _fault_marker(fields["nodeid"]).touch()

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, report: Any) -> None:
        """Turns xdist's report of a crashed worker into the test's failure."""
        fields = self._missing.pop(report.node.gateway.id, None)
        if fields is None:
            return
        for name in ("location", "when", "outcome", "longrepr"):
            setattr(report, name, fields[name])
        # xdist's default limit on replacements is meant for workers that can never start.
        session: Any = self._config.pluginmanager.get_plugin("dsession")
        if self._config.option.maxworkerrestart is None and session._max_worker_restart:
            session._max_worker_restart += 1

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        """Skips the test that a worker died in, which some of xdist's schedulers hand out again."""
        if not _fault_marker(item.nodeid).exists():
            return None
        item.session._setupstate.teardown_exact(nextitem)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Replays the journal of this process's predecessors, and leaves out the tests that they ran."""
        if reports := [self._report(fields) for fields in journal.read()]:
            self._replay(reports)
            done = {report.nodeid for report in reports}
            if session.shouldfail:
                raise session.Failed(session.shouldfail)
            if not done <= {item.nodeid for item in session.items}:
                raise session.Interrupted("cannot go on after a GPU fault: the tests' names have changed")
            session.items[:] = [item for item in session.items if item.nodeid not in done]
            # pytest would take the failures so far for errors of collection.
            self._config.option.continue_on_collection_errors = True
        return (yield)

    def _report(self, fields: journal.ReportFields) -> pytest.TestReport:
        restored = self._config.hook.pytest_report_from_serializable(config=self._config, data=fields)
        report = restored or pytest.TestReport(**fields)  # the supervisor's are not in pytest's format
        if isinstance(report.longrepr, list):  # the place and reason of a skip
            report.longrepr = tuple(report.longrepr)
        return report

    def _replay(self, reports: list[pytest.TestReport]) -> None:
        hook = self._config.hook
        for nodeid, group in itertools.groupby(reports, key=lambda report: report.nodeid):
            phases = list(group)
            hook.pytest_runtest_logstart(nodeid=nodeid, location=phases[0].location)
            for report in phases:
                hook.pytest_runtest_logreport(report=report)
            hook.pytest_runtest_logfinish(nodeid=nodeid, location=phases[0].location)
