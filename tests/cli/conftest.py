import pytest

from support.running import ROCJITSU_RUN, execute


@pytest.fixture(scope="session", autouse=True)
def past_the_first_run():
    """A first run installs a runtime and says so, which is not what these tests read its messages for."""
    execute(ROCJITSU_RUN, "true")
