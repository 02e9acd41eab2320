// Takes the place of PyTorch's header, whose allocator class the plugin's does not derive from.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/StreamGuard.h>
#include <c10/hip/HIPGraphsC10Utils.h>
#include <c10/hip/HIPStream.h>

namespace c10::cuda::CUDACachingAllocator {

using CachingDeviceAllocator::DeviceStats;
using CUDAAllocator = DeviceAllocator;

inline CUDAAllocator* get() { return getDeviceAllocator(kCUDA); }
inline void* raw_alloc(size_t bytes) { return get()->raw_allocate(bytes); }
inline void raw_delete(void* address) { get()->raw_deallocate(address); }
inline void recordStream(const DataPtr& data, CUDAStream stream) { get()->recordStream(data, stream.unwrap()); }
inline void emptyCache() { get()->emptyCache(); }

inline void* raw_alloc_with_stream(size_t bytes, hipStream_t stream) {
    StreamGuard guard(getStreamFromExternal(stream, current_device()).unwrap());
    return raw_alloc(bytes);
}

}  // namespace c10::cuda::CUDACachingAllocator

namespace c10::cuda {
using c10::CaptureId_t, c10::MempoolId_t;
}

namespace c10::hip {
namespace HIPCachingAllocator = c10::cuda::CUDACachingAllocator;
}
