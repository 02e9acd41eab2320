"""The words that compile HIP with the host's clang, which has neither HIP's headers nor its libraries."""

CLANG = ("clang-22", "-x", "hip", "-nogpuinc", "-nogpulib")
TO_CODE_OBJECT = (*CLANG, "--offload-device-only", "--no-gpu-bundle-output")
