// Adds to a float in the memory that the argument names, with the hardware's atomic and with a safe one.
#include <hip/hip_runtime.h>

#include <string>

#define OK(call) ((call) ? abort() : (void)0)

__global__ void add_unsafely(float *sum) { unsafeAtomicAdd(sum, 1.0f); }
__global__ void add_safely(float *sum) {
    [[clang::atomic(fine_grained_memory)]] {
        __hip_atomic_fetch_add(sum, 1.0f, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    }
}
__global__ void count(int *sum) { atomicAdd(sum, 1); }

int main(int, char **arguments) {
    std::string memory = arguments[1];
    void *sum;
    if (memory == "host") OK(hipHostMalloc(&sum, 8, hipHostMallocCoherent));
    else if (memory == "coarse host") OK(hipHostMalloc(&sum, 8, hipHostMallocNonCoherent));
    else if (memory == "fine device") OK(hipExtMallocWithFlags(&sum, 8, hipDeviceMallocFinegrained));
    else OK(hipMalloc(&sum, 8));
    OK(hipMemset(sum, 0, 8));
    add_unsafely<<<2, 64>>>((float *)sum);
    add_safely<<<2, 64>>>((float *)sum);
    count<<<2, 64>>>((int *)sum + 1);
    OK(hipDeviceSynchronize());
}
