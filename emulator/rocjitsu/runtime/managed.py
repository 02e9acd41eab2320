"""The HIP runtime that rocjitsu keeps in its cache for hosts with no ROCm."""

import fcntl
import shutil
import subprocess
import sys
from pathlib import Path

from rocjitsu.host import cache, files, text
from rocjitsu.host.errors import SetupError
from rocjitsu.runtime.installation import Runtime

VERSION = "6.3.3"


def ensure_installed() -> Runtime:
    """The managed runtime, which is installed first if it is missing or damaged. Raises SetupError."""
    folder = cache.root() / "runtime" / f"hip-{VERSION}"
    if not _is_intact(folder):
        try:
            _install_once(folder)
        except OSError as error:
            raise SetupError(
                f"cannot install the HIP runtime in {folder}: {error.strerror}."
                " Set ROCJITSU_CACHE_DIR to a folder that you can write to."
            ) from error
    return Runtime("the managed HIP runtime", folder / "lib" / "libamdhip64.so", comes_first=True)


def _is_intact(folder: Path) -> bool:
    """Whether the libraries are as installed. A cleaner of old files or a partial restore can damage them."""
    try:
        return cache.load(folder / "inventory") == _inventory(folder)
    except OSError:
        return False


def _inventory(folder: Path) -> bytes:
    """The name and size of each library."""
    return repr(sorted((file.name, file.stat().st_size) for file in (folder / "lib").iterdir())).encode()


def _install_once(folder: Path) -> None:
    """Installs under a lock, so that runs that start together download the runtime once."""
    cache.make_folder(folder.parent)
    with (folder.parent / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            text.say("waiting for another run that is installing the HIP runtime")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not _is_intact(folder):
            _install(folder)


def _install(folder: Path) -> None:
    draft = folder.with_name(f"{folder.name}.part")
    for leftover in (draft, folder):
        shutil.rmtree(leftover, ignore_errors=True)
    text.say(f"installing HIP {VERSION} from conda-forge into {folder}; this happens once")
    with files.replacing(folder, draft):
        _run_installer(draft, folder)
        cache.store(draft / "inventory", _inventory(draft))


def _run_installer(draft: Path, folder: Path) -> None:
    """Runs conda.py as a process, since rattler's threads cannot be stopped in any other way."""
    installer = [sys.executable, "-P", "-m", "rocjitsu.runtime.conda", VERSION, str(draft), str(folder)]
    with subprocess.Popen(installer, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        try:
            reason, _ = process.communicate()
        finally:  # or it would go on writing into a draft that has been removed
            process.kill()
            process.wait()
    if process.returncode != 0:
        raise SetupError(
            f"installing the HIP runtime failed, and nothing of it was kept: {reason.strip()}\n"
            "Check the network (HTTPS_PROXY and SSL_CERT_FILE are honoured) and the free disk space,"
            " and run again. To use a ROCm of your own instead, give its folder to --rocm."
        )
