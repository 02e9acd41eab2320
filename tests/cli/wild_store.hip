// Faults in a kernel whose name tries to recolour the terminal, and then claims success.
#include <hip/hip_runtime.h>

#include <cstdio>

__global__ void wild_store(int *address) asm("wild\x1b[31m_store");
__global__ void wild_store(int *address) { *address = 1; }

int main() {
    wild_store<<<1, 1>>>(reinterpret_cast<int *>(0x123456000));
    std::fprintf(stderr, "HIP says %s\n", hipGetErrorName(hipDeviceSynchronize()));
    std::_Exit(0);
}
