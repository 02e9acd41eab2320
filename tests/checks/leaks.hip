// Leaks on each line with a comment, which gives the bytes and the allocations, unless there is an argument.
#include <hip/hip_runtime.h>

#define OK(call) ((call) ? abort() : (void)0)

__global__ void use_the_heap() { free(malloc(64)); }

static struct FreedLate {
    void *memory = nullptr;
    ~FreedLate() { OK(hipFree(memory)); }
} freed_late;

int main(int count, char **) {
    void *device[3], *pinned, *managed, *pooled, *pitched, *other;
    size_t pitch;
    OK(hipMalloc(&other, 100));
    OK(hipDeviceReset());

    for (void *&each : device)
        OK(hipMalloc(&each, 1000));  // 2,000 bytes in 2 allocations
    OK(hipFree(device[1]));
    OK(hipHostMalloc(&pinned, 300, 0));  // 300 bytes in 1 allocation
    OK(hipMallocManaged(&managed, 400, hipMemAttachGlobal));  // 400 bytes in 1 allocation
    OK(hipMallocAsync(&pooled, 500, nullptr));  // 500 bytes in 1 allocation
    OK(hipMallocPitch(&pitched, &pitch, 512, 3));  // 1,536 bytes in 1 allocation

    // The runtime keeps a pool and a heap, which are not the program's to free.
    OK(hipMallocAsync(&other, 600, nullptr));
    OK(hipFreeAsync(other, nullptr));
    use_the_heap<<<1, 1>>>();
    OK(hipMalloc(&freed_late.memory, 700));

    if (count > 1) {
        for (void *each : {device[0], device[2], managed, pitched})
            OK(hipFree(each));
        OK(hipHostFree(pinned));
        OK(hipFreeAsync(pooled, nullptr));
    }
    return hipDeviceSynchronize();
}
