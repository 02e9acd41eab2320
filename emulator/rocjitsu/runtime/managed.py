"""The HIP runtime that rocjitsu keeps in its cache for hosts with no ROCm."""

import fcntl
import shutil
import subprocess
import sys
from pathlib import Path

from rocjitsu.host import cache, text
from rocjitsu.host.errors import SetupError
from rocjitsu.runtime.installation import Runtime

VERSION = "6.3.3"


def ensure_installed() -> Runtime:
    folder = cache.root() / "runtime" / f"hip-{VERSION}"
    if not _is_whole(folder):
        try:
            _install_once(folder)
        except OSError as error:
            raise SetupError(
                f"cannot install the HIP runtime in {folder}: {error.strerror}."
                " Set ROCJITSU_CACHE_DIR to a folder that you can write to."
            ) from error
    return Runtime("the managed HIP runtime", folder / "lib" / "libamdhip64.so", comes_first=True)


def _is_whole(folder: Path) -> bool:
    """A cleaner of old files, or a cache that was restored in part, leaves libraries missing or short."""
    try:
        return cache.load(folder / "inventory") == _inventory(folder)
    except OSError:
        return False


def _inventory(folder: Path) -> bytes:
    return repr(sorted((file.name, file.stat().st_size) for file in (folder / "lib").iterdir())).encode()


def _install_once(folder: Path) -> None:
    cache.make_folder(folder.parent)
    with (folder.parent / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            text.say("waiting for another run that is installing the HIP runtime")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not _is_whole(folder):
            _install(folder)


def _install(folder: Path) -> None:
    draft = folder.with_name(f"{folder.name}.part")
    for leftover in (draft, folder):
        shutil.rmtree(leftover, ignore_errors=True)
    text.say(f"installing HIP {VERSION} from conda-forge into {folder}; this happens once")
    # In a process of its own: rattler's threads cannot be stopped, and must not write into a removed draft.
    installer = [sys.executable, "-P", "-m", "rocjitsu.runtime.conda", VERSION, str(draft), str(folder)]
    try:
        with subprocess.Popen(
            installer, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                complaint, _ = process.communicate()
            finally:
                process.kill()
                process.wait()
        if process.returncode != 0:
            raise SetupError(
                f"installing the HIP runtime failed, and nothing of it was kept: {complaint.strip()}\n"
                "Check the network (HTTPS_PROXY and SSL_CERT_FILE are honoured) and the free disk space,"
                " and run again. To use a ROCm of your own instead, give its folder to --rocm."
            )
        cache.store(draft / "inventory", _inventory(draft))
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
