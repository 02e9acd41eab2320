// PyTorch's headers name these types of hipBLASLt, which need not be installed.
#if __has_include_next(<hipblaslt/hipblaslt.h>)
#include_next <hipblaslt/hipblaslt.h>
#else
#pragma once
using hipblasLtHandle_t = void*;
#endif
