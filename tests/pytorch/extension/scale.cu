// An extension as people write them for CUDA, which PyTorch hipifies.
#include <ATen/Dispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/Atomic.cuh>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/library.h>

template <class T>
__global__ void scale_kernel(const T* values, T* out, float factor, int count) {
    int element = blockIdx.x * blockDim.x + threadIdx.x;
    if (element < count) out[element] = static_cast<T>(static_cast<float>(values[element]) * factor);
}

at::Tensor scale(const at::Tensor& values, double factor, int64_t threads) {
    const at::cuda::OptionalCUDAGuard guard(values.device());
    TORCH_CHECK(at::cuda::getCurrentDeviceProperties()->warpSize == at::cuda::warp_size());
    at::Tensor out = at::empty_like(values);
    int count = values.numel();
    AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, values.scalar_type(), "scale", [&] {
        scale_kernel<<<(count + threads - 1) / threads, threads, 0, at::cuda::getCurrentCUDAStream()>>>(
            values.const_data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), factor, count);
        C10_CUDA_KERNEL_LAUNCH_CHECK();
    });
    return out;
}

TORCH_LIBRARY(example, library) { library.def("scale(Tensor values, float factor, int threads) -> Tensor"); }
TORCH_LIBRARY_IMPL(example, CUDA, library) { library.impl("scale", scale); }
