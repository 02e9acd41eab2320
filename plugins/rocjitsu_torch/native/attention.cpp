#include "attention.h"

#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/transformers/attention.h>
#include <c10/core/GradMode.h>

namespace rocjitsu {
namespace {

constexpr int64_t kWidestHead = 256;

// A tensor that is being traced, or that needs a gradient, takes the composition of plain operations.
bool suits_fused_kernel(const at::Tensor& tensor) {
    return !tensor.key_set().has(c10::DispatchKey::Python) && !tensor.is_nested() &&
           !tensor.key_set().has_any(c10::functorch_transforms_ks) && !tensor._fw_grad(0).defined() &&
           !(tensor.requires_grad() && c10::GradMode::is_enabled());
}

bool shapes_suit_fused_kernel(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                              bool grouped) {
    for (const at::Tensor* each : {&query, &key, &value}) {
        if (each->dim() != 4 || !each->numel()) return false;
        if (each->size(0) != query.size(0) || each->size(3) > kWidestHead) return false;
    }
    bool heads_match = grouped ? query.size(1) % key.size(1) == 0 : query.size(1) == key.size(1);
    return heads_match && key.size(1) == value.size(1) && key.size(2) == value.size(2) &&
           key.size(3) == query.size(3);
}

// Throws if a card would have no kernel for the call. The rules are in runtime/attention_backends.py.
void require_fused_backend(torch::jit::Stack call) {
    c10::Dispatcher::singleton().findSchemaOrThrow("rocjitsu::require_fused_attention_backend", "").callBoxed(call);
}

// The "overrideable" backend is the kernel in ops/attention.py.
int64_t choose(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
               const std::optional<at::Tensor>& mask, double dropout, bool causal, std::optional<double>,
               bool grouped) {
    c10::ScalarType dtype = query.scalar_type();
    const at::Context& switches = at::globalContext();
    if (!switches.userEnabledMathSDP()) require_fused_backend({query, key, value, mask, causal, grouped});
    bool fused = (switches.userEnabledFlashSDP() || switches.userEnabledMemEfficientSDP()) && dropout == 0 &&
                 (dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16) &&
                 suits_fused_kernel(query) && suits_fused_kernel(key) && suits_fused_kernel(value) &&
                 (!mask || (suits_fused_kernel(*mask) && mask->dim() <= 4 && !causal)) &&
                 shapes_suit_fused_kernel(query, key, value, grouped);
    return static_cast<int64_t>(fused ? at::SDPBackend::overrideable : at::SDPBackend::math);
}

}  // namespace

void install_attention_choice() { at::native::_fused_sdp_choice_stub.set_cuda_dispatch_ptr(choose); }

}  // namespace rocjitsu
