"""containers/Containerfile, built with buildah on bases that are made here, with no image registry."""

import json
from functools import partial

import pytest

from rocm_container import host
from support.clients import on_request
from support.running import CHECKOUT, execute

pytestmark = on_request

BUILD_SECONDS = 1800
CERTIFICATES = "/etc/host-certificates.crt"
FIRST_KERNEL = ("/opt/rocjitsu/bin/python", "-m", "rocjitsu.cli.first_kernel")


@pytest.fixture
def buildah(tmp_path):
    """Runs buildah with a store of its own."""
    host.require("buildah", ["buildah"])
    store = ("--root", tmp_path / "store", "--runroot", tmp_path / "state")
    run = partial(execute, "buildah", *store, env={"BUILDAH_ISOLATION": "chroot"}, timeout=BUILD_SECONDS)
    yield run
    run("rm", "--all")
    run("rmi", "--all", "--force")


def import_debian(buildah, archive, suites, *packages):
    """A working container, named base, with Debian's essential packages and these."""
    host.require("mmdebstrap", ["mmdebstrap", "debian-archive-keyring", "uidmap"])
    mirror = host.debian_mirror()
    if not mirror:
        pytest.fail("set ROCJITSU_DEBIAN_MIRROR to a Debian mirror")
    execute(
        *("mmdebstrap", "--variant=apt", "--skip=output/dev", f"--include={','.join(packages)}"),
        *(f"--aptopt={option}" for option in host.apt_options()),
        *(suites[0], archive, *(f"deb {mirror} {suite} main" for suite in suites)),
        timeout=BUILD_SECONDS,
    )
    buildah("from", "--name", "base", "scratch")
    buildah("add", "base", archive, "/")
    archive.unlink()
    # The host may reach its package indexes through a proxy with a certificate of its own.
    buildah("copy", "base", host.certificate_bundle(), CERTIFICATES)
    buildah("config", f"--env=PIP_CERT={CERTIFICATES}", f"--env=SSL_CERT_FILE={CERTIFICATES}", "base")


def build(buildah, *arguments):
    """Build on the container named base. Returns a function that runs commands in the result."""
    buildah("commit", "--disable-compression", "base", "localhost/base")
    options = [f"--build-arg={argument}" for argument in ("BASE=localhost/base", *arguments)]
    containerfile = CHECKOUT / "containers" / "Containerfile"
    buildah("build", "--file", containerfile, *options, "--tag=localhost/built", CHECKOUT)
    return partial(buildah, "run", buildah("from", "localhost/built").stdout.strip(), "--")


def has_managed_runtime(inside):
    return "runtime" in inside("ls", inside("rocjitsu", "cache", "path").stdout.strip()).stdout.split()


def assert_runs_a_kernel(inside):
    inside("rocjitsu-run", "--report", "/tmp/report.json", *FIRST_KERNEL)
    assert json.loads(inside("cat", "/tmp/report.json").stdout)["wave_instructions"] > 0
    assert inside("rocjitsu-run", "--dry-run", *FIRST_KERNEL, check=False).status == 1


def test_a_bare_base_gets_tools_and_a_runtime(buildah, tmp_path):
    import_debian(buildah, tmp_path / "base.tar", ["bookworm"], "hostname")
    inside = build(buildah)

    assert has_managed_runtime(inside)
    assert_runs_a_kernel(inside)
    assert inside("python3", "-c", "import llvmlite", check=False).status == 1


def test_a_base_with_rocm_keeps_its_runtime_packages_user_and_entry_point(buildah, tmp_path):
    rocm = ("libamdhip64-7", "libhiprtc7", "rocminfo")
    import_debian(buildah, tmp_path / "base.tar", ["sid", "experimental"], "g++", "python3-venv", "passwd")
    in_base = partial(buildah, "run", "base", "--")
    in_base("apt-get", "update")
    in_base("apt-get", "install", "--yes", "--no-install-recommends", "--target-release=experimental", *rocm)
    in_base("useradd", "--create-home", "tester")
    buildah("config", "--user=tester", '--entrypoint=["rocminfo"]', "base")
    inside = build(buildah, "RUN_AS=tester")

    settings = json.loads(buildah("inspect", "--type=image", "localhost/built").stdout)["OCIv1"]["config"]
    assert (settings["User"], settings["Entrypoint"]) == ("tester", ["rocminfo"])
    assert inside("dpkg", "--list").stdout == in_base("dpkg", "--list").stdout
    assert not has_managed_runtime(inside)
    assert "gfx942" in inside("rocjitsu-run", "rocminfo").stdout
    assert_runs_a_kernel(inside)
