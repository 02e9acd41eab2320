"""GPU code in each kind of file, made by clang."""

from functools import cache
from pathlib import Path

import pytest

from support.clang import CLANG
from support.running import execute

SOURCE = Path(__file__).with_name("kernels.hip")


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """`build(kind, *processors)` gives the path of a code object, bundle, compressed bundle or library."""
    kinds = {
        "object": ("--offload-device-only", "--no-gpu-bundle-output"),
        "bundle": ("--offload-device-only",),
        "compressed": ("--offload-device-only", "--offload-compress"),
        "library": ("-shared", "-nostdlib", "-no-hip-rt", "-fuse-ld=lld"),
    }

    @cache
    def build(kind, *processors, flags=()):
        path = tmp_path_factory.mktemp("code") / kind
        architectures = [f"--offload-arch={processor}" for processor in processors]
        execute(*CLANG, "-O2", "-fPIC", *kinds[kind], *architectures, *flags, SOURCE, "-o", path)
        return path

    return build
