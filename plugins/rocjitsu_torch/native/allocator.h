// PyTorch's allocators for device memory and for pinned host memory.
#pragma once

#include "block_cache.h"

namespace rocjitsu {

c10::DeviceAllocator& device_allocator();
c10::Allocator& pinned_allocator();

BlockCache& device_cache();
// All its blocks count as those of the first device's default stream.
BlockCache& pinned_cache();

bool is_pinned(const void* address);
c10::Device device_of(const void* address);

}  // namespace rocjitsu
