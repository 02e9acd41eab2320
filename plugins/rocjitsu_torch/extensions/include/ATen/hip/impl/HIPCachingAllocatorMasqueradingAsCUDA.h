// The older name of the allocator, for the functions that our c10/hip/HIPCachingAllocator.h has.
#pragma once

#include <c10/hip/HIPCachingAllocator.h>

namespace c10::hip {
namespace HIPCachingAllocatorMasqueradingAsCUDA = c10::cuda::CUDACachingAllocator;
}
