// PyTorch's headers name these types of hipBLAS, which need not be installed.
#if __has_include_next(<hipblas/hipblas.h>)
#include_next <hipblas/hipblas.h>
#else
#pragma once
using hipblasHandle_t = void*;
enum hipblasStatus_t { HIPBLAS_STATUS_SUCCESS };
#endif
