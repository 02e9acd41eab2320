// PyTorch's handles for ROCm's maths libraries, and the texts of those libraries' errors.
// A library's functions are looked up at run time, so only an extension that calls it needs it installed.
#include <ATen/hip/Exceptions.h>
#include <ATen/hip/HIPContextLight.h>
#include <c10/hip/HIPStream.h>

#include <unordered_map>

#include "plugin.h"

namespace at::cuda {
namespace {

template <class Result, class... Arguments>
Result call_library(const char* name, Arguments... arguments) {
    void* function = dlsym(RTLD_DEFAULT, name);
    TORCH_CHECK_NOT_IMPLEMENTED(function, "this extension needs ", name, ", whose library it is not linked with");
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

// The current stream's handle among `handles`. `set_stream` is null where each call names its stream.
void* current_handle(std::unordered_map<Stream, void*>& handles, const char* create, const char* set_stream) {
    c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream();
    void*& handle = handles[stream.unwrap()];
    if (!handle) {
        int status = call_library<int>(create, &handle);
        TORCH_CHECK(status == 0, create, " failed with status ", status);
    }
    if (set_stream) {
        int status = call_library<int>(set_stream, handle, stream.stream());
        TORCH_CHECK(status == 0, set_stream, " failed with status ", status);
    }
    return handle;
}

}  // namespace

// A handle of hipBLAS is one of rocBLAS, so this is the one that the plugin's own products use.
hipblasHandle_t getCurrentCUDABlasHandle(bool) {
    hipblasHandle_t handle = nullptr;
    rocjitsu::call_plugin("rocjitsu_blas_handle", &handle);
    TORCH_CHECK_NOT_IMPLEMENTED(handle, "getCurrentCUDABlasHandle needs rocBLAS, which this ROCm does not have");
    return handle;
}

hipblasLtHandle_t getCurrentCUDABlasLtHandle() {
    thread_local std::unordered_map<Stream, void*> handles;
    return current_handle(handles, "hipblasLtCreate", nullptr);
}

hipsparseHandle_t getCurrentCUDASparseHandle() {
    thread_local std::unordered_map<Stream, void*> handles;
    return current_handle(handles, "hipsparseCreate", "hipsparseSetStream");
}

hipsolverDnHandle_t getCurrentCUDASolverDnHandle() {
    thread_local std::unordered_map<Stream, void*> handles;
    return current_handle(handles, "hipsolverDnCreate", "hipsolverDnSetStream");
}

const char* blas::_cublasGetErrorEnum(hipblasStatus_t status) {
    return call_library<const char*>("hipblasStatusToString", status);
}

const char* solver::hipsolverGetErrorMessage(hipsolverStatus_t status) {
    thread_local std::string message;
    message = "hipsolverStatus_t " + std::to_string(status);
    return message.c_str();
}

}  // namespace at::cuda
