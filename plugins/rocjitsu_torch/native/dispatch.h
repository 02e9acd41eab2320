// The kernels that PyTorch's dispatcher calls for device "cuda".
#pragma once

#include <torch/library.h>

namespace rocjitsu {

// Replays the tape of the call's signature, or has Python run the operation and records one.
void run_operation(const c10::OperatorHandle& op, torch::jit::Stack* stack);
// For operations whose CPU kernel touches no data: views, and compositions of other operations.
void run_cpu_kernel(const c10::OperatorHandle& op, torch::jit::Stack* stack);

// Off, every call goes to Python. Tests hold both ways to the same bits.
void use_tapes(bool enabled);

}  // namespace rocjitsu
