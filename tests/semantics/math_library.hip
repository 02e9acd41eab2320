// Kernels that apply one function of ROCm's math library in place.
#include <hip/hip_runtime.h>

#define KERNEL(function, T)                                          \
    extern "C" __global__ void function##_##T(T *values) {           \
        T &value = values[blockIdx.x * blockDim.x + threadIdx.x];    \
        value = function(value);                                     \
    }
#define KERNELS(function) KERNEL(function, float) KERNEL(function, double)

KERNELS(sin)
KERNELS(cos)
KERNELS(tan)
KERNELS(atan)
KERNELS(tanh)
KERNELS(exp)
KERNELS(log)
KERNELS(cbrt)
