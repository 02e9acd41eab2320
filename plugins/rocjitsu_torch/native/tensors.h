// The operations that create and resize device tensors, and so launch nothing.
#pragma once

#include <torch/library.h>

namespace rocjitsu {

void register_tensor_operations(torch::Library& aten);

}  // namespace rocjitsu
