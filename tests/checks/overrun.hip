// Copies 8 MiB, and then writes one element too many, three times.
#include <hip/hip_runtime.h>

#include <vector>

__global__ void fill(int *values, int last) asm("a\"b\\<i>\x1b[31m");

__global__ void fill(int *values, int last) {
    __shared__ int staged[64];
    int i = blockIdx.x * 64 + threadIdx.x;
    staged[threadIdx.x] = i;
    __syncthreads();
    if (i <= last)
        values[i] = staged[63 - threadIdx.x];
}

int main() {
    std::vector<char> data(8 << 20);
    void *large;
    int *values;
    if (hipMalloc(&large, data.size()) || hipMemcpy(large, data.data(), data.size(), hipMemcpyDefault) ||
        hipMalloc(&values, 99 * sizeof(int)))
        return 2;
    for (int round = 0; round < 3; round++)
        fill<<<2, 64>>>(values, 99);
    return hipDeviceSynchronize() ? 2 : 0;
}
