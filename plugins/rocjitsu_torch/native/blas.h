// rocBLAS handles. Each thread has its own for each stream, since a handle serves one product at a time.
#pragma once

#include "hip.h"

namespace rocjitsu {

// The path is empty where the runtime has no rocBLAS.
void use_blas_library(const char* path);

// Null without rocBLAS.
hip::Handle current_blas_handle();

}  // namespace rocjitsu
