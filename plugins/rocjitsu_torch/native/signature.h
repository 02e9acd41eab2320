// Everything about a call that the Python side can see without reading device memory. Two calls
// with equal signatures allocate and submit the same things.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <string>

#include "tape.h"

namespace rocjitsu {

class Signature {
  public:
    Signature(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments);

    // False if the bytes leave something out, such as a CPU tensor's data.
    bool complete() const { return complete_; }
    const std::string& bytes() const { return bytes_; }
    const Tensors& inputs() const { return inputs_; }
    std::optional<c10::Device> device() const { return device_; }

  private:
    void add_value(const c10::IValue& value);
    void add_tensor(const at::Tensor& tensor);
    void add_aliasing(const at::Tensor& tensor);

    template <class... Plain>
    void add(Plain... plain) {
        (bytes_.append(reinterpret_cast<const char*>(&plain), sizeof plain), ...);
    }

    std::string bytes_;
    Tensors inputs_;
    std::optional<c10::Device> device_;
    bool complete_ = true;
};

}  // namespace rocjitsu
