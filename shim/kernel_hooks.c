/* Hooks on the calls that make HIP look for this GPU's code. If there is none, the emulator says which GPUs
 * the program does have code for.
 *
 * HIP often crashes in such a call, so the emulator is told of code before its first use. It is not told of a
 * fat binary that is never used: libraries are often loaded for GPUs that they were not built for. Most of
 * the functions are in HIP's `hipamd/src/hip_platform.cpp` and `hipamd/src/hip_module.cpp`.
 */
#include "shim.h"

#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* HIP's errors for code that it could not load: invalid symbol, device function and image, no binary for the
 * GPU, invalid kernel file, and failed initialisation of a shared object. */
static const int LOADING_ERRORS[] = {13, 98, 200, 209, 218, 303};

enum { NOT_SUPPORTED = 801 };

/* What the compiler gives to __hipRegisterFatBinary. */
struct wrapper {
    uint32_t magic, version;
    const void *image;
};

/* A registered bundle of code, and whether the emulator has been told of its use and of its refusal. */
struct fat_binary {
    const void *image;
    bool was_used, was_refused;
};

/* Leads to a fat binary from its handle, or from the host's address for one of its kernels or variables. */
struct owner {
    const void *key;
    struct fat_binary *binary;
};

static void *owners;
static pthread_mutex_t owners_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_owners(void) { pthread_mutex_lock(&owners_lock); }
static void unlock_owners(void) { pthread_mutex_unlock(&owners_lock); }

__attribute__((constructor)) static void register_fork_handlers(void) {
    pthread_atfork(lock_owners, unlock_owners, unlock_owners);
}

static int compare_keys(const void *left, const void *right) {
    const void *a = ((const struct owner *)left)->key, *b = ((const struct owner *)right)->key;
    return a < b ? -1 : a > b;
}

/* A library that is loaded where another was takes over its keys. */
static void set_owner(const void *key, struct fat_binary *binary) {
    struct owner *added = malloc(sizeof *added);
    if (!added)
        return;
    added->key = key;
    lock_owners();
    struct owner **kept = tsearch(added, &owners, compare_keys);
    if (kept)
        (*kept)->binary = binary;
    if (!kept || *kept != added)
        free(added);
    unlock_owners();
}

static struct fat_binary *owner_of(const void *key) {
    lock_owners();
    struct owner **found = tfind(&(struct owner){.key = key}, &owners, compare_keys);
    struct fat_binary *binary = found ? (*found)->binary : NULL;
    unlock_owners();
    return binary;
}

static bool is_loading_error(int status) {
    for (size_t i = 0; i < LENGTH(LOADING_ERRORS); i++)
        if (status == LOADING_ERRORS[i])
            return true;
    return false;
}

static void notify(const void *image, const char *file, bool was_refused) {
    if (attach())
        rocjitsu_notice("using-code", file, (uintptr_t)image, was_refused);
}

static void notify_fat_binary(const void *image, bool was_refused) {
    Dl_info origin;
    notify(image, dladdr(image, &origin) ? origin.dli_fname : NULL, was_refused);
}

static void notify_module(const void *image, bool was_refused) { notify(image, NULL, was_refused); }

static void notify_file(const char *path, bool was_refused) {
    int file = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0)
        return;
    struct stat status;
    size_t size = fstat(file, &status) == 0 ? status.st_size : 0;
    void *image = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (image != MAP_FAILED) {
        notify(image, path, was_refused);
        munmap(image, size);
    }
}

/* Every argument of these functions travels in integer registers or on the stack, in at most twelve words. So
 * one list of parameters passes on those of any of them. */
#define WORDS                                                                                      \
    void *first, void *second, void *third, void *w4, void *w5, void *w6, void *w7, void *w8,      \
        void *w9, void *w10, void *w11, void *w12
#define PASS_ON(name) IN_RUNTIME(name)(first, second, third, w4, w5, w6, w7, w8, w9, w10, w11, w12)

/* A program that probes for an optional function finds its hook, even if its HIP lacks the function. */
#define TRY_TO_PASS_ON(name)                                                                       \
    ({                                                                                             \
        static __typeof__(&name) found;                                                            \
        if (!found)                                                                                \
            found = try_runtime_function(#name, __builtin_return_address(0));                      \
        found ? found(first, second, third, w4, w5, w6, w7, w8, w9, w10, w11, w12) : NOT_SUPPORTED; \
    })

/* AddressSanitizer would object to the words beyond the last argument. */
#define HOOK EXPORT __attribute__((no_sanitize_address))

EXPORT void *__hipRegisterFatBinary(const struct wrapper *wrapper) {
    const char *defers_loading = getenv("HIP_ENABLE_DEFERRED_LOADING");
    if (defers_loading && strcmp(defers_loading, "0") == 0)
        notify_fat_binary(wrapper->image, false);
    void *handle = IN_RUNTIME(__hipRegisterFatBinary)(wrapper);
    struct fat_binary *binary = handle ? malloc(sizeof *binary) : NULL;
    if (binary) {
        *binary = (struct fat_binary){.image = wrapper->image};
        set_owner(handle, binary);
    }
    return handle;
}

#define HOOK_REGISTRATION(name)                                                                    \
    HOOK void name(WORDS) {                                                                        \
        set_owner(second, owner_of(first));                                                        \
        PASS_ON(name);                                                                             \
    }

HOOK_REGISTRATION(__hipRegisterFunction)
HOOK_REGISTRATION(__hipRegisterVar)

#define HOOK_USE(name, symbol)                                                                     \
    HOOK int name(WORDS) {                                                                         \
        struct fat_binary *binary = owner_of(symbol);                                              \
        if (binary && !LOAD(binary->was_used)) {                                                   \
            notify_fat_binary(binary->image, false);                                               \
            STORE(binary->was_used, true);                                                         \
        }                                                                                          \
        int status = TRY_TO_PASS_ON(name);                                                         \
        if (binary && is_loading_error(status) && !EXCHANGE(binary->was_refused, true))            \
            notify_fat_binary(binary->image, true);                                                \
        return status;                                                                             \
    }

/* A program that is built for per-thread default streams calls the _spt form. */
#define HOOK_USE_ON_STREAM(name, symbol) HOOK_USE(name, symbol) HOOK_USE(name##_spt, symbol)

/* The start of hipKernelNodeParams. */
struct kernel_node {
    uint32_t block[3];
    void *extra, *function;
};

HOOK_USE_ON_STREAM(hipLaunchKernel, first)
HOOK_USE_ON_STREAM(hipLaunchCooperativeKernel, first)
HOOK_USE(hipExtLaunchKernel, first)
HOOK_USE(hipLaunchByPtr, first)
HOOK_USE(hipLaunchKernelExC, second)
HOOK_USE(hipGraphAddKernelNode, w5 ? ((struct kernel_node *)w5)->function : NULL)
HOOK_USE(hipFuncGetAttributes, second)
HOOK_USE(hipFuncSetAttribute, first)
HOOK_USE(hipGetFuncBySymbol, second)
HOOK_USE(hipOccupancyMaxActiveBlocksPerMultiprocessor, second)
HOOK_USE(hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, second)
HOOK_USE(hipOccupancyMaxPotentialBlockSize, third)
HOOK_USE(hipGetSymbolAddress, second)
HOOK_USE(hipGetSymbolSize, second)
HOOK_USE_ON_STREAM(hipMemcpyToSymbol, first)
HOOK_USE_ON_STREAM(hipMemcpyToSymbolAsync, first)
HOOK_USE_ON_STREAM(hipMemcpyFromSymbol, second)
HOOK_USE_ON_STREAM(hipMemcpyFromSymbolAsync, second)

#define HOOK_LOAD(name, notify_code)                                                               \
    HOOK int name(WORDS) {                                                                         \
        notify_code(second, false);                                                                \
        int status = TRY_TO_PASS_ON(name);                                                         \
        if (is_loading_error(status))                                                              \
            notify_code(second, true);                                                             \
        return status;                                                                             \
    }

HOOK_LOAD(hipModuleLoad, notify_file)
HOOK_LOAD(hipModuleLoadData, notify_module)
HOOK_LOAD(hipModuleLoadDataEx, notify_module)
HOOK_LOAD(hipModuleLoadFatBinary, notify_module)
