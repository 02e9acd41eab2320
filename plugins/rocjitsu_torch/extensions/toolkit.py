"""The headers and libraries that ROCm's wheel has for extensions, made once from the stock wheel's."""

import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import torch

from rocjitsu_torch import notices, settings, store
from rocjitsu_torch.patching import PatchError

_HERE = Path(__file__).parent
_TORCH = Path(torch.__file__).parent

_CUDA_HEADERS = ("ATen/cuda", "ATen/native/cuda", "c10/cuda")
# Only a GPU build has these.
_CONFIGURATION = {
    "ATen/cuda/CUDAConfig.h": "#include <ATen/hip/HIPConfig.h>\n",
    "ATen/hip/HIPConfig.h": "#define AT_ROCM_ENABLED() 1\n#define AT_CUDNN_ENABLED() 0\n",
    "c10/cuda/impl/cuda_cmake_macros.h": "",
    "c10/hip/impl/hip_cmake_macros.h": "",
}
_HOOKS = "ATen/detail/CUDAHooksInterface.h"


def include_folders(folder: Path) -> list[Path]:
    return [_HERE / "include", folder / "include"]


def folder_for(hipcc: Path) -> Path:
    sources = store.contents(
        [*_HERE.rglob("*.h"), *_HERE.glob("*.cpp"), Path(__file__), _TORCH / "version.py"]
    )
    name = store.name_for(sources, torch.version.hip, hipcc, os.confstr("CS_GNU_LIBC_VERSION"))
    with contextlib.suppress(OSError):
        return _build_once(settings.CACHE / "extensions" / name, hipcc)
    return _build_once(settings.RUN_FOLDER / f"extensions-{name}", hipcc)  # the cache is full or read-only


def _build_once(folder: Path, hipcc: Path) -> Path:
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=folder.parent) as scratch,
            notices.status("preparing for extensions"),
        ):
            draft = Path(scratch, "draft")
            _write_headers(draft / "include")
            _build_libraries(draft, hipcc)
            with contextlib.suppress(OSError):  # another process was first
                draft.rename(folder)
    return folder


def _write_headers(include: Path) -> None:
    from torch.utils.hipify.hipify_python import hipify

    for name in _CUDA_HEADERS:
        shutil.copytree(_TORCH / "include" / name, include / name)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        hipify(str(include), output_directory=str(include), show_progress=False)
    for name, text in (_CONFIGURATION | {_HOOKS: _hooks_with_stock_layout()}).items():
        (include / name).parent.mkdir(parents=True, exist_ok=True)
        (include / name).write_text(text)


def _hooks_with_stock_layout() -> str:
    """USE_ROCM adds virtual methods, after which calls would reach the stock wheel's wrong ones."""
    ours = "bool isGPUArch(const std::vector<std::string>& names, DeviceIndex device = -1) const;\n"
    stock = (_TORCH / "include" / _HOOKS).read_text()
    text, count = re.subn(r"(?s)#ifdef USE_ROCM\n\s*virtual bool isGPUArch.*?#endif", ours, stock)
    if count != 1:
        raise PatchError(f"rocjitsu must replace isGPUArch in {_HOOKS}, which this release does not have.")
    return text


def _build_libraries(folder: Path, hipcc: Path) -> None:
    """They are static, so that a later process can import an extension without looking for them."""
    from torch.utils.cpp_extension import COMMON_HIP_FLAGS

    search = [f"-isystem{path}" for path in (*include_folders(folder), _TORCH / "include")]
    flags = ["-xhip", "--offload-host-only", f"--offload-arch={settings.ARCH}", "-std=c++20", "-O1", "-c"]
    code = folder / "c10_hip.o"
    commands: list[list[str | Path]] = [
        [hipcc, *flags, *COMMON_HIP_FLAGS, *search, _HERE / "c10_hip.cpp", "-o", code],
        ["ar", "rcs", folder / "libc10_hip.a", code],
        ["ar", "rcs", folder / "libtorch_hip.a"],
    ]
    for command in commands:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode:
            words = shlex.join(map(str, command))
            raise RuntimeError(f"rocjitsu cannot prepare for extensions.\n{words}\n{result.stderr[:4000]}")
    code.unlink()
