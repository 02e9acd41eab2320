// Calls many rocBLAS routines on seeded data, and prints a hash of every bit of each result.
#include <hip/hip_runtime.h>
#include <rocblas/rocblas.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <string_view>
#include <vector>

#define CHECK(call)                                                  \
    do {                                                             \
        if (int status = (call)) {                                   \
            std::fprintf(stderr, "%s returned %d\n", #call, status); \
            std::exit(2);                                            \
        }                                                            \
    } while (0)

constexpr int SIDE = 160;
constexpr auto PLAIN = rocblas_operation_none, FLIPPED = rocblas_operation_transpose;
constexpr auto LOWER = rocblas_fill_lower;

static rocblas_handle handle;

// Three square matrices, heavy on the diagonal so that they can be solved for.
template <typename T> void sample(const char *name, std::function<rocblas_status(T *, T *, T *)> routine) {
    std::mt19937 random(1);
    std::vector<T> host(3 * SIDE * SIDE);
    for (size_t i = 0; i < host.size(); i++)
        host[i] = T(int(random() % 2001 - 1000) / 1000.0 + (i % (SIDE + 1) ? 0 : 20));
    T *device;
    size_t size = host.size() * sizeof(T);
    CHECK(hipMalloc(&device, size));
    CHECK(hipMemcpy(device, host.data(), size, hipMemcpyHostToDevice));
    CHECK(routine(device, device + SIDE * SIDE, device + 2 * SIDE * SIDE));
    CHECK(hipMemcpy(host.data(), device, size, hipMemcpyDeviceToHost));
    CHECK(hipFree(device));
    std::printf("%s %zx\n", name, std::hash<std::string_view>{}({(const char *)host.data(), size}));
}

#define SAMPLE(T, routine, ...) \
    sample<T>(#routine, [&](T *a, T *b, T *c) { return rocblas_##routine(handle, __VA_ARGS__); })

template <typename T> void products(rocblas_datatype type, rocblas_operation first, rocblas_operation second) {
    float alpha = 1.5, beta = -0.5;
    const int shapes[][3] = {{3, 2, 5}, {33, 17, 65}, {128, 128, 128}, {159, 31, 97}, {16, 160, 160}};
    for (const int *shape : shapes)
        SAMPLE(T, gemm_ex, first, second, shape[0], shape[1], shape[2], &alpha, a, type, SIDE, b, type, SIDE,
               &beta, c, type, SIDE, c, type, SIDE, rocblas_datatype_f32_r, rocblas_gemm_algo_standard, 0, 0);
}

int main() {
    float half = 0.5;
    double third = 1.0 / 3;
    CHECK(rocblas_create_handle(&handle));
    CHECK(rocblas_set_atomics_mode(handle, rocblas_atomics_not_allowed));
    SAMPLE(float, saxpy, 1001, &half, a, 1, b, 1);
    SAMPLE(float, saxpy, 301, &half, a, 3, b, 2);
    SAMPLE(double, daxpy, 1001, &third, a, 1, b, 1);
    SAMPLE(float, sscal, 1001, &half, a, 1);
    SAMPLE(double, dscal, 1001, &third, a, 2);
    SAMPLE(float, sswap, 1001, a, 1, b, 1);
    SAMPLE(double, dswap, 1001, a, 1, b, 3);
    SAMPLE(float, scopy, 1001, a, 1, b, 1);
    SAMPLE(double, dcopy, 1001, a, 2, b, 1);
    SAMPLE(float, srot, 1001, a, 1, b, 1, &half, &half);
    SAMPLE(double, drot, 1001, a, 1, b, 1, &third, &third);
    CHECK(rocblas_set_pointer_mode(handle, rocblas_pointer_mode_device));
    SAMPLE(float, sdot, 20001, a, 1, b, 1, c);
    SAMPLE(double, ddot, 1001, a, 1, b, 2, c);
    SAMPLE(float, snrm2, 20001, a, 1, c);
    SAMPLE(double, dnrm2, 1001, a, 1, c);
    SAMPLE(float, sasum, 20001, a, 1, c);
    SAMPLE(double, dasum, 1001, a, 1, c);
    SAMPLE(float, isamax, 20001, a, 1, (int *)c);
    SAMPLE(double, idamin, 1001, a, 1, (int *)c);
    CHECK(rocblas_set_pointer_mode(handle, rocblas_pointer_mode_host));
    SAMPLE(float, sgemv, PLAIN, 150, 131, &half, a, SIDE, b, 1, &half, c, 1);
    SAMPLE(double, dgemv, FLIPPED, 150, 131, &third, a, SIDE, b, 1, &third, c, 1);
    SAMPLE(float, sger, 150, 131, &half, a, 1, b, 1, c, SIDE);
    SAMPLE(double, dsymv, LOWER, 150, &third, a, SIDE, b, 1, &third, c, 1);
    SAMPLE(float, strsv, LOWER, PLAIN, rocblas_diagonal_non_unit, 50, a, SIDE, b, 1);
    SAMPLE(double, dgeam, PLAIN, FLIPPED, 150, 131, &third, a, SIDE, &third, b, SIDE, c, SIDE);
    SAMPLE(double, dgemm, PLAIN, FLIPPED, 150, 131, 77, &third, a, SIDE, b, SIDE, &third, c, SIDE);
    products<float>(rocblas_datatype_f32_r, PLAIN, PLAIN);
    products<float>(rocblas_datatype_f32_r, FLIPPED, FLIPPED);
    products<_Float16>(rocblas_datatype_f16_r, PLAIN, PLAIN);
    products<_Float16>(rocblas_datatype_f16_r, PLAIN, FLIPPED);
    CHECK(rocblas_destroy_handle(handle));
}
