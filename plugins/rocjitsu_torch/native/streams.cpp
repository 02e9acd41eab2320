#include "streams.h"

#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <mutex>

namespace rocjitsu {
namespace {

constexpr size_t kStreamsPerPool = 32;

thread_local std::array<c10::StreamId, std::numeric_limits<c10::DeviceIndex>::max() + 1> current_ids;

struct StreamPool {
    std::array<hip::Handle, kStreamsPerPool> streams{};
    size_t taken = 0;
};

std::mutex stream_pools_mutex;
auto& stream_pools = *new std::map<std::pair<c10::DeviceIndex, int>, StreamPool>;  // by device and priority

}  // namespace

c10::Device gpu(c10::DeviceIndex index) {
    return {c10::kCUDA, index < 0 ? static_cast<c10::DeviceIndex>(hip::current_device()) : index};
}

c10::Stream current_stream(c10::DeviceIndex index) {
    c10::Device device = gpu(index);
    return c10::Stream(c10::Stream::UNSAFE, device, current_ids[device.index()]);
}

void set_current_stream(c10::Stream stream) { current_ids[gpu(stream.device_index()).index()] = stream.id(); }

c10::Stream stream_from_pool(c10::DeviceIndex index, int priority) {
    c10::Device device = gpu(index);
    priority = priority < 0 ? hip::kHighPriority : hip::kNormalPriority;

    std::lock_guard lock(stream_pools_mutex);
    StreamPool& pool = stream_pools[{device.index(), priority}];
    hip::Handle& stream = pool.streams[pool.taken++ % kStreamsPerPool];
    if (!stream) {
        c10::DeviceGuard guard(device);
        RelaxedCapture relaxed;
        hip::check(hip::api().StreamCreateWithPriority(&stream, hip::kStreamNonBlocking, priority));
    }
    return c10::Stream(c10::Stream::UNSAFE, device, reinterpret_cast<c10::StreamId>(stream));
}

void remove_from_pool(hip::Handle stream) {
    std::lock_guard lock(stream_pools_mutex);
    for (auto& [kind, pool] : stream_pools) std::ranges::replace(pool.streams, stream, nullptr);
}

uint64_t capture_of(c10::Stream stream) {
    if (!handle_of(stream)) return 0;  // the null stream cannot capture
    int status = hip::kNotCapturing;
    uint64_t id = 0;
    hip::check(hip::api().StreamGetCaptureInfo(handle_of(stream), &status, &id));
    return status == hip::kNotCapturing ? 0 : id + 1;  // HIP's own ids may start at 0
}

}  // namespace rocjitsu
