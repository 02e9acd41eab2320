"""Lets `torch.utils.cpp_extension` build users' own HIP kernels against a stock wheel."""

from pathlib import Path
from typing import Any

from rocjitsu_torch.extensions import toolkit
from rocjitsu_torch.patching import patch


def install(cpp_extension: Any) -> None:
    include_paths, library_paths = cpp_extension.include_paths, cpp_extension.library_paths
    prepare_ldflags = cpp_extension._prepare_ldflags

    def toolkit_folder() -> Path:
        hipcc = Path(cpp_extension.ROCM_HOME or "", "bin", "hipcc")
        if not (cpp_extension.ROCM_HOME and hipcc.exists()):
            raise RuntimeError(
                "an extension with GPU code needs hipcc, and there is none. Install ROCm and put hipcc on the"
                " PATH or set ROCM_HOME, or run the command with containers/run from rocjitsu's checkout."
            )
        return toolkit.folder_for(hipcc)

    def with_our_headers(device_type: str = "cpu", *arguments: Any, **keywords: Any) -> Any:
        ours = toolkit.include_folders(toolkit_folder()) if device_type == "cuda" else []
        # Where ROCm is in /usr, naming that folder would hide the C library's headers from C++'s.
        theirs = [
            path for path in include_paths(device_type, *arguments, **keywords) if path != "/usr/include"
        ]
        return [*map(str, ours), *theirs]

    def with_our_libraries(device_type: str = "cpu", *arguments: Any, **keywords: Any) -> Any:
        ours = [str(toolkit_folder())] if device_type == "cuda" else []
        return [*ours, *library_paths(device_type, *arguments, **keywords)]

    def with_our_ldflags(flags: list[str], with_cuda: bool, *arguments: Any, **keywords: Any) -> Any:
        ours = [f"-L{toolkit_folder()}"] if with_cuda else []
        return prepare_ldflags([*flags, *ours], with_cuda, *arguments, **keywords)

    patch(cpp_extension, "include_paths", with_our_headers)
    patch(cpp_extension, "library_paths", with_our_libraries)
    patch(cpp_extension, "_prepare_ldflags", with_our_ldflags)
