// Shows an extension's kernels in torch.profiler. Every extension is linked with these functions, which take
// the place of HIP's within it alone.
#include <c10/util/Type.h>
#include <hip/hip_runtime_api.h>

#include "../native/profiler.h"
#include "plugin.h"

namespace rocjitsu {
namespace {

// The definitions below are hidden, so this finds the runtime's.
template <class Function>
Function* in_runtime(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

template <class NameOfKernel, class Launch>
hipError_t profiled(hipStream_t stream, NameOfKernel name_of_kernel, Launch launch) {
    bool is_profiling = false;
    call_plugin("rocjitsu_is_profiling", &is_profiling);
    const char* name = is_profiling ? name_of_kernel() : nullptr;
    if (!name) return launch();
    call_plugin("rocjitsu_begin_activity_on", Activity::kKernel, c10::demangle(name).c_str(), stream);
    hipError_t status = launch();
    if (status == hipSuccess) call_plugin("rocjitsu_end_activity");
    return status;
}

}  // namespace
}  // namespace rocjitsu

using rocjitsu::in_runtime, rocjitsu::profiled;

// HIP's header has declared them visible, and a second attribute cannot undo that.
asm(".hidden hipLaunchKernel, hipLaunchCooperativeKernel, hipModuleLaunchKernel");

// The syntax <<<...>>> comes to this.
hipError_t hipLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t lds_bytes,
                           hipStream_t stream) {
    static auto* launch = in_runtime<decltype(hipLaunchKernel)>("hipLaunchKernel");
    return profiled(
        stream, [&] { return hipKernelNameRefByPtr(kernel, stream); },
        [&] { return launch(kernel, grid, block, arguments, lds_bytes, stream); });
}

hipError_t hipLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                      unsigned lds_bytes, hipStream_t stream) {
    using Function = hipError_t(const void*, dim3, dim3, void**, unsigned, hipStream_t);  // the name is overloaded
    static auto* launch = in_runtime<Function>("hipLaunchCooperativeKernel");
    return profiled(
        stream, [&] { return hipKernelNameRefByPtr(kernel, stream); },
        [&] { return launch(kernel, grid, block, arguments, lds_bytes, stream); });
}

hipError_t hipModuleLaunchKernel(hipFunction_t kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned lds_bytes,
                                 hipStream_t stream, void** arguments, void** extra) {
    static auto* launch = in_runtime<decltype(hipModuleLaunchKernel)>("hipModuleLaunchKernel");
    return profiled(
        stream, [&] { return hipKernelNameRef(kernel); },
        [&] {
            return launch(kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, lds_bytes, stream, arguments,
                          extra);
        });
}
