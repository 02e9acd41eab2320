// The functions of ROCm's libc10_hip and libtorch_hip that extensions use for devices, streams and errors.
// They keep no state of their own, and reach the plugin through c10's device-neutral interfaces.
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/hip/HIPContextLight.h>
#include <c10/hip/HIPStream.h>

#include <algorithm>
#include <map>
#include <mutex>

namespace c10::cuda {
namespace {

const c10::impl::DeviceGuardImplInterface& plugin() { return *c10::impl::getDeviceGuardImpl(kCUDA); }

Device gpu(DeviceIndex index) { return {kCUDA, index < 0 ? current_device() : index}; }

}  // namespace

void c10_cuda_check_implementation(int32_t error, const char* file, const char* function, uint32_t line, bool) {
    if (error == hipSuccess) return;
    static_cast<void>(hipGetLastError());
    throw AcceleratorError({function, file, line}, error,
                           std::string("HIP error: ") + hipGetErrorString(static_cast<hipError_t>(error)));
}

DeviceIndex device_count() noexcept { return plugin().deviceCount(); }
DeviceIndex current_device() { return plugin().getDevice().index(); }
void set_device(DeviceIndex device, bool) { C10_CUDA_CHECK(hipSetDevice(device)); }
void device_synchronize() { plugin().synchronizeDevice(current_device()); }
void warn_or_error_on_sync() {}
bool hasPrimaryContext(DeviceIndex) { return true; }

hipError_t GetDeviceCount(int* count) { return hipGetDeviceCount(count); }
hipError_t SetDevice(DeviceIndex device, bool) { return hipSetDevice(device); }
hipError_t MaybeSetDevice(DeviceIndex device) { return hipSetDevice(device); }
DeviceIndex ExchangeDevice(DeviceIndex device) { return plugin().exchangeDevice(gpu(device)).index(); }
DeviceIndex MaybeExchangeDevice(DeviceIndex device) { return ExchangeDevice(device); }

hipError_t GetDevice(DeviceIndex* device) {
    int index = 0;
    hipError_t status = hipGetDevice(&index);
    *device = static_cast<DeviceIndex>(index);
    return status;
}

hipStream_t CUDAStream::stream() const { return reinterpret_cast<hipStream_t>(id()); }
bool CUDAStream::query() const { return plugin().queryStream(unwrap()); }
void CUDAStream::synchronize() const { plugin().synchronizeStream(unwrap()); }

CUDAStream getCurrentCUDAStream(DeviceIndex device) { return CUDAStream(plugin().getStream(gpu(device))); }
CUDAStream getDefaultCUDAStream(DeviceIndex device) { return CUDAStream(plugin().getDefaultStream(gpu(device))); }
void setCurrentCUDAStream(CUDAStream stream) { plugin().exchangeStream(stream.unwrap()); }

CUDAStream getStreamFromPool(int priority, DeviceIndex device) {
    return CUDAStream(plugin().getNewStream(gpu(device), priority));
}

CUDAStream getStreamFromPool(bool is_high_priority, DeviceIndex device) {
    return CUDAStream(plugin().getStreamFromGlobalPool(gpu(device), is_high_priority));
}

CUDAStream getStreamFromExternal(hipStream_t stream, DeviceIndex device) {
    return CUDAStream(Stream(Stream::UNSAFE, gpu(device), reinterpret_cast<StreamId>(stream)));
}

std::ostream& operator<<(std::ostream& text, const CUDAStream& stream) { return text << stream.unwrap(); }

}  // namespace c10::cuda

namespace at::cuda {

hipDeviceProp_t* getDeviceProperties(c10::DeviceIndex device) {
    static std::mutex mutex;
    static std::map<c10::DeviceIndex, hipDeviceProp_t> known;
    device = c10::cuda::gpu(device).index();
    std::lock_guard lock(mutex);
    if (!known.contains(device)) {
        hipDeviceProp_t properties;
        C10_CUDA_CHECK(hipGetDeviceProperties(&properties, device));
        known[device] = properties;
    }
    return &known[device];
}

hipDeviceProp_t* getCurrentDeviceProperties() { return getDeviceProperties(-1); }
int warp_size() { return getCurrentDeviceProperties()->warpSize; }
c10::Allocator* getCUDADeviceAllocator() { return c10::GetAllocator(c10::kCUDA); }

bool canDeviceAccessPeer(c10::DeviceIndex device, c10::DeviceIndex peer) {
    int can = 0;
    C10_CUDA_CHECK(hipDeviceCanAccessPeer(&can, device, peer));
    return can;
}

}  // namespace at::cuda

bool at::CUDAHooksInterface::isGPUArch(const std::vector<std::string>& names, DeviceIndex device) const {
    std::string_view actual = at::cuda::getDeviceProperties(device)->gcnArchName;
    return std::ranges::any_of(names, [&](const std::string& name) { return actual.starts_with(name); });
}
