// rocblas_gemm_ex on the host: the reference for rocWMMA's tests on a target that Debian's rocBLAS lacks.
#include <hip/hip_runtime_api.h>
#include <rocblas/rocblas.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

template <class Action> auto with_type(rocblas_datatype type, Action action) {
    switch (type) {
    case rocblas_datatype_f16_r: return action(_Float16{});
    case rocblas_datatype_bf16_r: return action(__bf16{});
    case rocblas_datatype_f32_r: return action(float{});
    case rocblas_datatype_f64_r: return action(double{});
    case rocblas_datatype_i8_r: return action(int8_t{});
    case rocblas_datatype_i32_r: return action(int32_t{});
    default: fprintf(stderr, "host_gemm.cpp does not know data type %d\n", type); abort();
    }
}

// By columns, with no gaps. The host can address VRAM.
std::vector<double> matrix(const void *data, rocblas_datatype type, size_t rows, size_t columns, size_t leading,
                           rocblas_operation operation = rocblas_operation_none) {
    return with_type(type, [&]<class T>(T) {
        std::vector<double> values;
        for (size_t column = 0; column < columns; column++)
            for (size_t row = 0; row < rows; row++) {
                bool as_it_is = operation == rocblas_operation_none;
                size_t place = as_it_is ? column * leading + row : row * leading + column;
                values.push_back(static_cast<const T *>(data)[place]);
            }
        return values;
    });
}

}  // namespace

rocblas_status rocblas_gemm_ex(rocblas_handle, rocblas_operation a_operation, rocblas_operation b_operation,
                               rocblas_int m, rocblas_int n, rocblas_int k, const void *alpha, const void *a,
                               rocblas_datatype a_type, rocblas_int lda, const void *b, rocblas_datatype b_type,
                               rocblas_int ldb, const void *beta, const void *c, rocblas_datatype c_type,
                               rocblas_int ldc, void *d, rocblas_datatype d_type, rocblas_int ldd,
                               rocblas_datatype compute_type, rocblas_gemm_algo, int32_t, uint32_t) {
    if (hipDeviceSynchronize() != hipSuccess)
        return rocblas_status_internal_error;
    auto left = matrix(a, a_type, m, k, lda, a_operation), right = matrix(b, b_type, k, n, ldb, b_operation);
    auto addend = matrix(c, c_type, m, n, ldc);
    double scale = matrix(alpha, compute_type, 1, 1, 1)[0];
    double addend_scale = matrix(beta, compute_type, 1, 1, 1)[0];
    for (long column = 0; column < n; column++) {
        std::vector<double> sums(m);
        for (long step = 0; step < k; step++)
            for (long row = 0; row < m; row++)
                sums[row] += left[step * m + row] * right[column * k + step];
        with_type(d_type, [&]<class T>(T) {
            T *results = static_cast<T *>(d) + column * ldd;
            for (long row = 0; row < m; row++)
                results[row] = T(scale * sums[row] + addend_scale * addend[column * m + row]);
        });
    }
    return rocblas_status_success;
}
