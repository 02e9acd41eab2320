"""The check_*.py files here need vLLM, so pytest runs them only by name: `make test-vllm`.

The folder is not called vllm because tests/ is on the path.
"""

import pytest


@pytest.fixture(scope="session")
def smollm():
    from vllm_plugin.common import SMOLLM, Reference

    return Reference(SMOLLM)
