// PyTorch's headers name these types of hipSPARSE, which need not be installed.
#if __has_include_next(<hipsparse/hipsparse.h>)
#include_next <hipsparse/hipsparse.h>
#else
#pragma once
using hipsparseHandle_t = void*;
enum hipsparseStatus_t { HIPSPARSE_STATUS_SUCCESS };
#endif
