// An extension that calls the maths libraries with PyTorch's handles, and names none of them to the linker.
#include <ATen/core/Tensor.h>
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/Exceptions.h>
#include <torch/library.h>

// Adds `factor` times `values` to `out`.
void accumulate(const at::Tensor& out, const at::Tensor& values, double factor) {
    float alpha = factor;
    TORCH_CUDABLAS_CHECK(cublasSaxpy(at::cuda::getCurrentCUDABlasHandle(), values.numel(), &alpha,
                                     values.const_data_ptr<float>(), 1, out.data_ptr<float>(), 1));
}

void misuse_blas() {
    TORCH_CUDABLAS_CHECK(cublasSaxpy(at::cuda::getCurrentCUDABlasHandle(), 1, nullptr, nullptr, 1, nullptr, 1));
}

// The streams of the sparse library's handle and of the solver's.
std::vector<int64_t> streams() {
    cudaStream_t sparse, solver;
    TORCH_CUDASPARSE_CHECK(hipsparseGetStream(at::cuda::getCurrentCUDASparseHandle(), &sparse));
    TORCH_CUSOLVER_CHECK(hipsolverGetStream(at::cuda::getCurrentCUDASolverDnHandle(), &solver));
    return {reinterpret_cast<int64_t>(sparse), reinterpret_cast<int64_t>(solver)};
}

bool hipblaslt_takes_its_handle() {
    int version = 0;
    return hipblasLtGetVersion(at::cuda::getCurrentCUDABlasLtHandle(), &version) == HIPBLAS_STATUS_SUCCESS;
}

TORCH_LIBRARY(libraries, library) {
    library.def("accumulate", accumulate);
    library.def("misuse_blas", misuse_blas);
    library.def("streams", streams);
    library.def("hipblaslt_takes_its_handle", hipblaslt_takes_its_handle);
}
