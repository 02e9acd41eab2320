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
_HOOKS_INTERFACE = "ATen/detail/CUDAHooksInterface.h"
_HOOKS = "ATen/hip/detail/HIPHooks.h"
# ROCm's wheel loads these itself, so extensions call them without naming them to the linker.
_MATHS_LIBRARIES = ("hipblas", "hipblaslt", "hipfft", "hiprand", "hipsolver", "hipsparse", "rocblas")


def include_folders(folder: Path) -> list[Path]:
    return [_HERE / "include", folder / "include"]


def folder_for(hipcc: Path) -> Path:
    shared = [_HERE.parent / "native" / "profiler.h", Path(__file__), _TORCH / "version.py"]
    sources = store.contents([*_HERE.rglob("*.h"), *_HERE.glob("*.cpp"), *shared])
    glibc = os.confstr("CS_GNU_LIBC_VERSION")
    name = store.name_for(sources, torch.version.hip, hipcc, glibc, *_installed_libraries(hipcc))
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
    # USE_ROCM adds virtual methods, after which calls would reach the stock wheel's wrong ones.
    plain_method = "bool isGPUArch(const std::vector<std::string>& names, DeviceIndex device = -1) const;\n"
    stock_layout = {
        _HOOKS_INTERFACE: _replace_rocm_methods(_TORCH / "include" / _HOOKS_INTERFACE, plain_method),
        _HOOKS: _replace_rocm_methods(include / _HOOKS, ""),
    }
    for name, text in (_CONFIGURATION | stock_layout).items():
        (include / name).parent.mkdir(parents=True, exist_ok=True)
        (include / name).write_text(text)


def _replace_rocm_methods(header: Path, replacement: str) -> str:
    methods = r"(?s)#ifdef USE_ROCM\n\s*(virtual )?bool isGPUArch.*?#endif"
    text, count = re.subn(methods, replacement, header.read_text())
    if count != 1:
        raise PatchError(
            f"rocjitsu must replace isGPUArch in {header.name}, which this release does not have."
        )
    return text


def _installed_libraries(hipcc: Path) -> list[Path]:
    folders = [hipcc.parents[1] / name for name in ("lib", "lib64", "lib/x86_64-linux-gnu")]
    files = (folder / f"lib{name}.so" for name in _MATHS_LIBRARIES for folder in folders)
    return [file for file in files if file.exists()]


def _build_libraries(folder: Path, hipcc: Path) -> None:
    """They are static, so that a later process can import an extension without looking for them."""
    _compile(folder, hipcc, ["c10_hip.cpp", "generators.cpp", "handles.cpp"], "c10_hip.o")
    _run(["ar", "rcs", "libc10_hip.a", "c10_hip.o"], folder)
    (folder / "c10_hip.o").unlink()
    # The linker would take nothing from an archive that HIP defines too, so this library is a linker script.
    _compile(folder, hipcc, ["launches.cpp"], "rocjitsu_launches.o")
    optional = "".join(f' AS_NEEDED("{library}")' for library in _installed_libraries(hipcc))
    (folder / "libtorch_hip.a").write_text(f"INPUT(rocjitsu_launches.o{optional})\n")


def _compile(folder: Path, hipcc: Path, sources: list[str], output: str) -> None:
    from torch.utils.cpp_extension import COMMON_HIP_FLAGS

    search = [f"-isystem{path}" for path in (*include_folders(folder), _TORCH / "include")]
    flags = ["-xhip", "--offload-host-only", f"--offload-arch={settings.ARCH}", "-std=c++20", "-O1", "-c"]
    # PyTorch's headers take most of the time, so the files are compiled as one.
    unit = folder / "unit.cpp"
    unit.write_text("".join(f'#include "{_HERE / source}"\n' for source in sources))
    _run([hipcc, *flags, *COMMON_HIP_FLAGS, *search, unit, "-o", output], folder)
    unit.unlink()


def _run(command: list[str | Path], folder: Path) -> None:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if result.returncode:
        words = shlex.join(map(str, command))
        raise RuntimeError(f"rocjitsu cannot prepare for extensions.\n{words}\n{result.stderr[:4000]}")
