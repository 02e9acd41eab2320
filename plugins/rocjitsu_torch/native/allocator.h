// Caching allocators for device memory and for pinned host memory.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>

namespace rocjitsu {

c10::DeviceAllocator& device_allocator();
c10::Allocator& pinned_allocator();

bool is_pinned(const void* address);
c10::Device device_of(const void* address);

}  // namespace rocjitsu
