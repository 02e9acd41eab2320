"""A patch needs its target."""

import types

import pytest

from rocjitsu_torch.patching import PatchError, patch


def test_a_patch_replaces_what_is_there():
    module = types.ModuleType("library")
    module.limit = 1
    patch(module, "limit", 2)
    assert module.limit == 2


def test_a_patch_of_a_renamed_target_fails_by_name():
    module = types.ModuleType("library")
    with pytest.raises(PatchError, match=r"library\.limit"):
        patch(module, "limit", 2)
    assert not hasattr(module, "limit")
