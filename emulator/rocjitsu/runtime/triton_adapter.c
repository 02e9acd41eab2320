/* Lets Triton start on a HIP that is older than hipDrvLaunchKernelEx.
 *
 * Triton opens this library in place of libamdhip64, to which it is linked, and asks it for every function
 * that it may need. It refuses to start if one is missing, but calls this one only to launch clusters of
 * workgroups, which no GPU that so old a HIP knows has.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

enum { HIP_SUCCESS = 0, HIP_ERROR_NOT_SUPPORTED = 801 };
enum { HIP_GET_PROC_ADDRESS_SUCCESS = 0 };

typedef int get_proc_address(const char *name, void **function, int version, uint64_t flags, int *status);

static int refuse_cluster_launch(void) { return HIP_ERROR_NOT_SUPPORTED; }

int hipGetProcAddress(const char *name, void **function, int version, uint64_t flags, int *status) {
    if (strcmp(name, "hipDrvLaunchKernelEx") == 0) {
        *function = (void *)refuse_cluster_launch;
        if (status)
            *status = HIP_GET_PROC_ADDRESS_SUCCESS;
        return HIP_SUCCESS;
    }
    get_proc_address *real = (get_proc_address *)dlsym(RTLD_NEXT, "hipGetProcAddress");
    return real ? real(name, function, version, flags, status) : HIP_ERROR_NOT_SUPPORTED;
}
