"""What the container needs from the machine that it runs on."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]

# How the host reaches its mirror is how the container has to reach it.
_INHERITED_APT_OPTIONS = (
    "Acquire::Check-Date",
    "Acquire::Check-Valid-Until",
    "Acquire::http::Proxy",
    "Acquire::https::Proxy",
)
_CERTIFICATE_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
)


class ContainerError(Exception):
    """The container cannot be built or entered. The message says what to do."""


def say(text: str) -> None:
    print(f"containers/run: {text}", file=sys.stderr, flush=True)


def cache_folder() -> Path:
    """The containers' part of the folder that `rocjitsu cache` shows."""
    user_caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("ROCJITSU_CACHE_DIR") or user_caches / "rocjitsu").resolve() / "containers"


def require(program: str, packages: list[str]) -> None:
    """Install `program` if it is missing and that needs no password."""
    if shutil.which(program):
        return
    become_root = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
    if _succeeds([*become_root, "apt-get", "--version"]):
        say(f"installing {program}")
        _succeeds([*become_root, "apt-get", "update"])
        _succeeds([*become_root, "apt-get", "install", "--yes", "--no-install-recommends", *packages])
    if not shutil.which(program):
        raise ContainerError(
            f"{program} is missing. Install it with `sudo apt-get install {' '.join(packages)}`"
            " or your distribution's equivalent."
        )


def debian_mirror() -> str | None:
    """The mirror that the user chose or that the host uses. None leaves the choice to mmdebstrap."""
    if chosen := os.environ.get("ROCJITSU_DEBIAN_MIRROR"):
        return chosen
    mirrors = _output(
        ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]
    ).split()
    return next((mirror for mirror in mirrors if mirror.startswith(("http:", "https:"))), None)


def apt_options() -> list[str]:
    """Lines of apt.conf."""
    return _output(["apt-config", "dump", *_INHERITED_APT_OPTIONS]).splitlines()


def certificate_bundle() -> Path | None:
    return next((path for path in map(Path, _CERTIFICATE_BUNDLES) if path.is_file()), None)


def _succeeds(command: list[str]) -> bool:
    if not shutil.which(command[0]):
        return False
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0


def _output(command: list[str]) -> str:
    if not shutil.which(command[0]):
        return ""
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout
