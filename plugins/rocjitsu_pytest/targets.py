"""The marker that chooses targets."""

import pytest

from rocjitsu_pytest import emulator

_MARKER_ERROR = pytest.StashKey[str]()


def pytest_report_header() -> str:
    return f"rocjitsu: {emulator.target()}"


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    known = emulator.targets_by_name()
    for item in items:
        marker = item.get_closest_marker("rocjitsu")
        if marker is None:
            continue
        names = [str(name).lower() for name in marker.args]
        if marker.kwargs or not known.keys() >= set(names):
            given = marker.kwargs or ", ".join(name for name in names if name not in known)
            item.stash[_MARKER_ERROR] = f"the marker rocjitsu takes any of {', '.join(known)}; not {given}"
        elif names and emulator.target() not in map(known.get, names):
            item.add_marker(pytest.mark.skip(reason=f"only for {', '.join(names)}"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if _MARKER_ERROR in item.stash:
        pytest.fail(item.stash[_MARKER_ERROR], pytrace=False)
