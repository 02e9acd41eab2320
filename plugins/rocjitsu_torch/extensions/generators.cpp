// The methods that CUDAGeneratorImpl adds to its base class. The object is really a native/generator.h, so
// they use nothing but the base's virtual methods.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/hip/HIPGeneratorImpl.h>
#include <c10/hip/HIPGraphsC10Utils.h>

namespace at {
namespace {

constexpr uint64_t kOffsetStep = 4;  // one round of Philox gives this many words

bool is_capturing() {
    return c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None;
}

// A graph's kernels read the seed and the offset from the GPU. See runtime/graphs.py.
PhiloxCudaState reserve_in_graph(const c10::GeneratorImpl& generator, uint64_t increment) {
    // The caller holds the generator's mutex, so Python gets another generator with the same state.
    torch::jit::Stack stack = {Generator(generator.graphsafe_get_state()), static_cast<int64_t>(increment)};
    c10::Dispatcher::singleton().findSchemaOrThrow("rocjitsu::reserve_random_numbers", "").callBoxed(stack);
    auto* seed_and_offset = reinterpret_cast<int64_t*>(stack[0].toInt());
    return {seed_and_offset, seed_and_offset + 1, static_cast<uint64_t>(stack[1].toInt())};
}

uint64_t rounded(uint64_t increment) { return (increment + kOffsetStep - 1) / kOffsetStep * kOffsetStep; }

}  // namespace

DeviceType CUDAGeneratorImpl::device_type() { return kCUDA; }
uint64_t CUDAGeneratorImpl::philox_offset_per_thread() const { return get_offset(); }

void CUDAGeneratorImpl::set_philox_offset_per_thread(uint64_t offset) {
    TORCH_CHECK(offset % kOffsetStep == 0, "offset must be a multiple of ", kOffsetStep);
    set_offset(offset);
}

std::pair<uint64_t, uint64_t> CUDAGeneratorImpl::philox_engine_inputs(uint64_t increment) {
    TORCH_CHECK(!is_capturing(), "a graph cannot capture philox_engine_inputs: use philox_cuda_state");
    uint64_t offset = get_offset();
    set_offset(offset + rounded(increment));
    return {current_seed(), offset};
}

PhiloxCudaState CUDAGeneratorImpl::philox_cuda_state(uint64_t increment) {
    if (is_capturing()) return reserve_in_graph(*this, rounded(increment));
    auto [seed, offset] = philox_engine_inputs(increment);
    return {seed, offset};
}

const Generator& cuda::detail::getDefaultCUDAGenerator(DeviceIndex device) {
    return at::detail::getCUDAHooks().getDefaultGenerator(device);
}

Generator cuda::detail::createCUDAGenerator(DeviceIndex device) {
    return at::detail::getCUDAHooks().getNewGenerator(device);
}

}  // namespace at
