#include "generator.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/Generator.h>

#include <cstring>

#include "streams.h"
#include "tape.h"

namespace rocjitsu {

Generator::Generator(c10::Device device, std::shared_ptr<State> state)
    : GeneratorImpl(device, c10::DispatchKeySet(c10::DispatchKey::CUDA)), state_(std::move(state)) {}

void Generator::set_current_seed(uint64_t seed) {
    if (capture_of(current_stream(device_.index()))) {
        TORCH_CHECK(seed == state_->seed, "a generator's seed cannot change during a graph's capture");
    } else {
        *state_ = {seed, 0};
    }
}

uint64_t Generator::seed() {
    set_current_seed(c10::detail::getNonDeterministicRandom(true));
    return state_->seed;
}

void Generator::set_offset(uint64_t offset) {
    Recorder::spoil();  // a replay would draw the same numbers again
    state_->offset = offset;
}

c10::intrusive_ptr<c10::TensorImpl> Generator::get_state() const {
    at::TensorBase bytes = at::detail::empty_cpu({sizeof(State)}, c10::kByte);
    std::memcpy(bytes.mutable_data_ptr(), state_.get(), sizeof(State));
    return bytes.getIntrusivePtr();
}

void Generator::set_state(const c10::TensorImpl& bytes) {
    at::detail::check_rng_state(bytes);
    TORCH_CHECK(bytes.numel() == sizeof(State), "RNG state is wrong size");
    std::memcpy(state_.get(), bytes.data(), sizeof(State));
}

c10::intrusive_ptr<c10::GeneratorImpl> Generator::graphsafe_get_state() const {
    return c10::make_intrusive<Generator>(device_, state_);
}

void Generator::graphsafe_set_state(const c10::intrusive_ptr<c10::GeneratorImpl>& other) {
    TORCH_CHECK(other->device().is_cuda(), "Expected a CUDA Generator");
    state_ = static_cast<const Generator&>(*other).state_;
}

Generator* Generator::clone_impl() const { return new Generator(device_, std::make_shared<State>(*state_)); }

}  // namespace rocjitsu
