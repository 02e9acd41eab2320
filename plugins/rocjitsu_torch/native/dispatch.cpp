#include "dispatch.h"

#include <ATen/PythonTorchFunctionTLS.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "signature.h"

namespace rocjitsu {
namespace {

// No tensor has this key. dispatch.py registers its entry point as the key's fallback, which spares
// this library Python's headers and ABI.
constexpr auto kPythonEntry = c10::DispatchKey::TESTING_ONLY_GenericWrapper;

// A scalar that changes at every call, like an optimiser's step size, makes tapes without end.
constexpr size_t kMostTapes = 1 << 15;

class TapeTable {
  public:
    std::shared_ptr<const Tape> find(const std::string& signature) {
        std::lock_guard lock(mutex_);
        auto found = tapes_.find(signature);
        return found == tapes_.end() ? nullptr : found->second;
    }

    void keep(const std::string& signature, std::shared_ptr<const Tape> tape) {
        std::lock_guard lock(mutex_);
        if (tapes_.size() == kMostTapes) tapes_.clear();
        tapes_.emplace(signature, std::move(tape));
    }

  private:
    std::mutex mutex_;
    std::unordered_map<std::string, std::shared_ptr<const Tape>> tapes_;
};

TapeTable& tapes = *new TapeTable;
std::atomic<bool> tapes_enabled = true;

// What Python does for an operation is as hidden from autograd, autocast, functorch and the
// application's modes as the inside of a native kernel is.
class BelowAllModes {
  public:
    BelowAllModes() {
        c10::impl::TorchDispatchModeTLS::set_state({});
        at::impl::PythonTorchFunctionTLS::set_disabled_state(at::impl::ALL_DISABLED);
        c10::impl::PODLocalDispatchKeySet keys{};
        keys.set_excluded(c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView);
        c10::impl::_force_tls_local_dispatch_key_set(keys);
    }

    ~BelowAllModes() {
        at::impl::PythonTorchFunctionTLS::set_disabled_state(function_state_);
        c10::impl::TorchDispatchModeTLS::set_state(std::move(modes_));
        c10::impl::_force_tls_local_dispatch_key_set(keys_);
    }

  private:
    c10::impl::LocalDispatchKeySet keys_ = c10::impl::tls_local_dispatch_key_set();
    c10::impl::TorchDispatchModeTLS modes_ = c10::impl::TorchDispatchModeTLS::get_state();
    at::impl::TorchFunctionDisabledState function_state_ =
        at::impl::PythonTorchFunctionTLS::get_disabled_state();
};

void run_in_python(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
    BelowAllModes guard;
    op.callBoxedForDispatchKey(kPythonEntry, *stack);
}

void record(const c10::OperatorHandle& op, torch::jit::Stack* stack, const Signature& signature) {
    std::vector<c10::IValue> arguments = torch::jit::last(*stack, op.schema().arguments().size()).vec();
    Recorder recorder(signature.inputs());
    run_in_python(op, stack);
    auto tape = recorder.finish(torch::jit::last(*stack, op.schema().returns().size()));
    bool resized_an_argument = Signature(op, arguments).bytes() != signature.bytes();
    if (tape && !resized_an_argument) tapes.keep(signature.bytes(), std::move(tape));
}

}  // namespace

void run_operation(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
    size_t argument_count = op.schema().arguments().size();
    Signature signature(op, torch::jit::last(*stack, argument_count));
    c10::OptionalDeviceGuard guard(signature.device());
    if (!signature.complete() || !tapes_enabled) {
        run_in_python(op, stack);
    } else if (std::shared_ptr<const Tape> tape = tapes.find(signature.bytes())) {
        torch::jit::drop(*stack, argument_count);
        tape->replay(signature.inputs(), *stack);
    } else {
        record(op, stack, signature);
    }
}

void run_cpu_kernel(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

void use_tapes(bool enabled) { tapes_enabled = enabled; }

}  // namespace rocjitsu
