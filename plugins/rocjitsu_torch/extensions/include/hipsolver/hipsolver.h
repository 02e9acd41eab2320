// PyTorch's headers name these types of hipSOLVER, which need not be installed.
#if __has_include_next(<hipsolver/hipsolver.h>)
#include_next <hipsolver/hipsolver.h>
#else
#pragma once
using hipsolverHandle_t = void*;
using hipsolverDnHandle_t = hipsolverHandle_t;
enum hipsolverStatus_t { HIPSOLVER_STATUS_SUCCESS };
#endif
