/* Hooks on the allocations that HIP makes without ROCr's pools, for --check memory. */
#include "shim.h"

enum { SUCCESS = 0 };

int hipInit(unsigned flags);
int hipStreamIsCapturing(void *stream, int *status);
int hipStreamSynchronize(void *stream);

/* Whether it is checked is known only once HIP has opened the GPU. A captured call takes effect later. */
#define TAKES_EFFECT_CHECKED(stream)                                                               \
    ({                                                                                             \
        int captured = 0;                                                                          \
        if (!attached())                                                                           \
            IN_ROCR(hipInit)(0);                                                                   \
        if (is_checked() && (stream))                                                              \
            IN_ROCR(hipStreamIsCapturing)(stream, &captured);                                      \
        is_checked() && !captured;                                                                 \
    })

#define ALLOCATE(name, stream, ...)                                                                \
    if (!TAKES_EFFECT_CHECKED(stream))                                                             \
        return IN_ROCR(name)(address, size, __VA_ARGS__);                                          \
    int status = IN_ROCR(name)(address, with_red_zone(size), __VA_ARGS__);                         \
    if (status == SUCCESS)                                                                         \
        rocjitsu_notice("carved-out", NULL, (uintptr_t)*address, size);                            \
    return status

EXPORT int hipMallocManaged(void **address, size_t size, unsigned flags) {
    ALLOCATE(hipMallocManaged, NULL, flags);
}

EXPORT int hipMallocAsync(void **address, size_t size, void *stream) {
    ALLOCATE(hipMallocAsync, stream, stream);
}

EXPORT int hipMallocFromPoolAsync(void **address, size_t size, void *pool, void *stream) {
    ALLOCATE(hipMallocFromPoolAsync, stream, pool, stream);
}

EXPORT int hipFreeAsync(void *address, void *stream) {
    if (TAKES_EFFECT_CHECKED(stream) && IN_ROCR(hipStreamSynchronize)(stream) == SUCCESS)
        rocjitsu_notice("put-back", NULL, (uintptr_t)address, 0);
    return IN_ROCR(hipFreeAsync)(address, stream);
}
