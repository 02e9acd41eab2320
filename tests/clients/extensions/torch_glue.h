// The few functions of ROCm's libtorch_hip that PyTorch's kernel launchers call, and the stock wheel lacks.
// Everything runs on the null stream, which is PyTorch's default stream.
#pragma once

#include <ATen/hip/HIPContext.h>
#include <c10/hip/HIPCachingAllocator.h>

#include <map>

namespace c10::cuda {

void c10_cuda_check_implementation(int32_t error, const char* file, const char*, uint32_t line, bool) {
    TORCH_CHECK(error == hipSuccess, hipGetErrorString(hipError_t(error)), " at ", file, ":", line);
}

DeviceIndex current_device() {
    int device;
    C10_CUDA_CHECK(hipGetDevice(&device));
    return device;
}

hipError_t GetDevice(DeviceIndex* device) {
    *device = current_device();
    return hipSuccess;
}

CUDAStream getCurrentCUDAStream(DeviceIndex) {
    return CUDAStream(Stream(Stream::DEFAULT, Device(kCUDA, current_device())));
}

hipStream_t CUDAStream::stream() const { return nullptr; }

// Reductions call only allocate(), which is the base class's.
std::atomic<CUDACachingAllocator::CUDAAllocator*> CUDACachingAllocator::allocator{
    static_cast<CUDACachingAllocator::CUDAAllocator*>(GetAllocator(kCUDA))};

}  // namespace c10::cuda

namespace at::cuda {

hipDeviceProp_t* getDeviceProperties(c10::DeviceIndex device) {
    static std::map<c10::DeviceIndex, hipDeviceProp_t> known;
    auto [entry, is_new] = known.try_emplace(device);
    if (is_new) C10_CUDA_CHECK(hipGetDeviceProperties(&entry->second, device));
    return &entry->second;
}

hipDeviceProp_t* getCurrentDeviceProperties() { return getDeviceProperties(c10::cuda::current_device()); }

int warp_size() { return getCurrentDeviceProperties()->warpSize; }

}  // namespace at::cuda

// USE_ROCM adds methods to the hooks' vtable, so the stock wheel's hooks cannot be asked.
namespace at::detail {

struct RocmHooks {
    bool isGPUArch(const std::vector<std::string>& names, DeviceIndex device) const {
        std::string_view actual = at::cuda::getDeviceProperties(device)->gcnArchName;
        return std::ranges::any_of(names, [&](auto& name) { return actual.starts_with(name); });
    }
};

}  // namespace at::detail

#define getCUDAHooks RocmHooks
