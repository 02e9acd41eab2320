"""The root file system: Debian unstable with ROCm from experimental."""

import os
from collections.abc import Sequence
from pathlib import Path

from rocm_container import host, sandbox
from rocm_container.layers import Draft, layer

_BASE_PACKAGES = ("ca-certificates", "fakeroot")
_TOOL_PACKAGES = (
    "clang-22",
    "g++",
    "git",
    "libopenblas-dev",
    "lld-22",
    "llvm-22",
    "make",
    "procps",
    "python3-dev",
    "python3-venv",
    # These are for the extension modules of a Python that is borrowed from the host.
    "libffi8",
    "libreadline8t64",
    "libsqlite3-0",
)
_ROCM_PACKAGES = ("hipcc", "libamdhip64-dev", "librocblas-dev", "rocminfo")

_APT_CONFIGURATION = (
    'APT::Install-Recommends "false";',
    'APT::Sandbox::User "root";',  # a user namespace has no other user
    'APT::Keep-Downloaded-Packages "false";',
    'Acquire::Languages "none";',
    'Acquire::Retries "3";',
    'DPkg::Options { "--force-unsafe-io"; "--path-exclude=/usr/share/doc/*"; };',
)
_NETWORK_REMEDY = (
    "Check the network, or set ROCJITSU_DEBIAN_MIRROR to a mirror with unstable and experimental."
)


def root_with(extra_packages: Sequence[str]) -> Path:
    rocm = layer("rocm", (_BASE_PACKAGES, _TOOL_PACKAGES, _ROCM_PACKAGES), _build_rocm)
    if not extra_packages:
        return rocm
    packages = sorted(set(extra_packages))
    return layer("rocm-apt", (rocm.name, packages), lambda draft: _build_extended(draft, rocm, packages))


def _build_rocm(draft: Draft) -> None:
    _bootstrap(draft)
    _configure_apt(draft.folder)
    _apt_get(draft, "reading Debian's package lists", ["update", "--error-on=any"])
    _apt_get(draft, "installing compilers and LLVM", ["install", *_TOOL_PACKAGES])
    _apt_get(draft, "installing ROCm", ["install", "--target-release=experimental", *_ROCM_PACKAGES])


def _build_extended(draft: Draft, base: Path, packages: Sequence[str]) -> None:
    # dpkg replaces the files under /usr and never rewrites them, so the two roots can share those.
    remedy = "Check that the cache's disk has room."
    draft.run("sharing ROCm's files", ["cp", "--archive", "--link", base / "usr", draft.folder], remedy)
    rest = [entry for entry in base.iterdir() if entry.name != "usr"]
    draft.run("copying the package database", ["cp", "--archive", *rest, draft.folder], remedy)
    _apt_get(draft, "reading Debian's package lists", ["update", "--error-on=any"])
    _apt_get(
        draft,
        f"installing {' '.join(packages)}",
        ["install", "--no-remove", "--target-release=experimental", *packages],
        remedy="Check the names given to --apt, and the network.",
    )


def _bootstrap(draft: Draft) -> None:
    host.require("mmdebstrap", ["mmdebstrap", "debian-archive-keyring", "uidmap"])
    # By way of an archive, so that every file belongs to this user and no mount lies inside the cache.
    archive = draft.folder / "base.tar"
    command: list[str | Path] = ["mmdebstrap", "--variant=apt", f"--include={','.join(_BASE_PACKAGES)}"]
    command += [f"--aptopt={option}" for option in host.apt_options()]
    command += ["sid", archive, *filter(None, [host.debian_mirror()])]
    remedy = _NETWORK_REMEDY
    if os.geteuid() != 0:
        remedy += " Without root, mmdebstrap needs the package uidmap and your user in /etc/subuid."
    draft.run("installing Debian", command, remedy)
    draft.run(
        "unpacking Debian",
        ["tar", "--extract", "--no-same-owner", "--exclude=./dev/*", "-f", archive, "-C", draft.folder],
        "Check that the cache's disk has room.",
    )
    archive.unlink()


def _configure_apt(root: Path) -> None:
    sources = root / "etc/apt/sources.list"
    unstable = sources.read_text()
    sources.write_text(unstable + unstable.replace(" sid ", " experimental "))
    (root / "etc/apt/apt.conf.d/90rocjitsu").write_text("\n".join(_APT_CONFIGURATION) + "\n")


def _apt_get(draft: Draft, purpose: str, arguments: Sequence[str], remedy: str = _NETWORK_REMEDY) -> None:
    draft.run(purpose, sandbox.as_installer(draft.folder, ["apt-get", "--yes", *arguments]), remedy)
