import pytest

from support.bench import Bench


@pytest.fixture
def bench(request):
    return Bench(*request.param)
