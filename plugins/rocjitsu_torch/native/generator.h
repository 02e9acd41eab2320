// A Philox key and counter. The kernels that use them are in ops/random.py.
#pragma once

#include <c10/core/GeneratorImpl.h>

namespace rocjitsu {

class Generator final : public c10::GeneratorImpl {
  public:
    struct State {
        uint64_t seed = c10::default_rng_seed_val;
        uint64_t offset = 0;
    };

    explicit Generator(c10::Device device, std::shared_ptr<State> state = std::make_shared<State>());

    // Generators can share one, and a graph advances the state that it captured.
    const State* state() const { return state_.get(); }

    uint64_t current_seed() const override { return state_->seed; }
    void set_current_seed(uint64_t seed) override;
    uint64_t seed() override;
    uint64_t get_offset() const override { return state_->offset; }
    void set_offset(uint64_t offset) override;
    c10::intrusive_ptr<c10::TensorImpl> get_state() const override;
    void set_state(const c10::TensorImpl& bytes) override;
    c10::intrusive_ptr<c10::GeneratorImpl> graphsafe_get_state() const override;
    void graphsafe_set_state(const c10::intrusive_ptr<c10::GeneratorImpl>& other) override;

  private:
    Generator* clone_impl() const override;

    std::shared_ptr<State> state_;
};

}  // namespace rocjitsu
