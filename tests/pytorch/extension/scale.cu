// An extension as people write them for CUDA, which PyTorch hipifies.
#include <ATen/Dispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <ATen/cuda/CUDAGraphsUtils.cuh>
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

__global__ void unpack_kernel(at::PhiloxCudaState state, int64_t* out) {
    auto [seed, offset] = at::cuda::philox::unpack(state);
    out[0] = seed;
    out[1] = offset;
}

// Reserves random numbers, and stores the seed and the offset that the kernel sees.
void reserve(const at::Tensor& out, int64_t count, std::optional<at::Generator> chosen) {
    auto* generator =
        at::get_generator_or_default<at::CUDAGeneratorImpl>(chosen, at::cuda::detail::getDefaultCUDAGenerator());
    std::lock_guard lock(generator->mutex_);
    unpack_kernel<<<1, 1, 0, at::cuda::getCurrentCUDAStream()>>>(generator->philox_cuda_state(count),
                                                                 out.data_ptr<int64_t>());
}

TORCH_LIBRARY(example, library) {
    library.def("scale(Tensor values, float factor, int threads) -> Tensor");
    library.def("reserve(Tensor(a!) out, int count, Generator? generator=None) -> ()");
}

TORCH_LIBRARY_IMPL(example, CUDA, library) {
    library.impl("scale", scale);
    library.impl("reserve", reserve);
}
