// The operations that create and resize device tensors, and so launch nothing.
#pragma once

#include <torch/library.h>

namespace rocjitsu {

void resize_storage(c10::StorageImpl& storage, size_t bytes);
void register_tensor_operations(torch::Library& aten);

}  // namespace rocjitsu
