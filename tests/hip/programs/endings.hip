// Workers do correct work, and end in the middle of it in every way that a process can. None is at fault.
#include <signal.h>
#include <sys/mman.h>

#include <cstring>

#include "cases.h"

constexpr size_t SIZE = 16 * MIB;
constexpr int ITEMS = SIZE / sizeof(int);

__global__ void add_up(const int *values, int *total, volatile int *started) {
    *started = 1;
    atomicAdd(total, values[blockIdx.x * blockDim.x + threadIdx.x]);
}

__global__ void set(volatile int *started) { *started = 1; }

static int *pageable() { return (int *)memset(malloc(SIZE), 1, SIZE); }

// A shared mapping never moves to the emulator's memory, so kernels reach it through this process.
static int *registered(int sharing = MAP_SHARED) {
    int *values = (int *)mmap(nullptr, SIZE, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    memset(values, 1, SIZE);
    OK(hipHostRegister(values, SIZE, 0));
    return values;
}

static int *vram() {
    int *values;
    OK(hipMalloc(&values, SIZE));
    return values;
}

static void end_by(const std::string &ending) {
    if (ending == "_exit")
        _exit(0);
    if (ending == "exec")
        execl("/bin/sh", "sh", "-c", "sleep 0.1", nullptr);
    raise(ending == "SIGTERM" ? SIGTERM : SIGKILL);
}

// `start` queues far more work than the worker waits for.
template <typename Start> void end_during(Start start) {
    for (const char *ending : {"_exit", "exec", "SIGTERM", "SIGKILL"}) {
        int status;
        pid_t worker = in_child([=] {
            volatile int *started;
            OK(hipHostMalloc(&started, sizeof *started));
            *started = 0;
            start(started);
            while (!*started)
                usleep(1000);
            usleep(20000);
            end_by(ending);
        });
        CHECK(waitpid(worker, &status, 0) == worker && WEXITSTATUS(status) == 0);
    }
    check_that_the_gpu_works();
}

CASE(loads_from_registered_memory) {
    end_during([](volatile int *started) { add_up<<<ITEMS / 256, 256>>>(registered(), vram(), started); });
}

CASE(loads_from_moved_memory) {
    end_during([](volatile int *started) {
        int *values = registered(MAP_PRIVATE), *total = vram();
        for (int i = 0; i < 200; i++)
            add_up<<<ITEMS / 256, 256>>>(values, total, started);
    });
}

CASE(atomics_on_registered_memory) {
    end_during([](volatile int *started) { add_up<<<ITEMS / 256, 256>>>(vram(), registered(), started); });
}

CASE(copies_of_host_memory) {
    end_during([](volatile int *started) {
        int *host = registered(), *device = vram();
        set<<<1, 1>>>(started);
        for (int i = 0; i < 200; i++)
            OK(i % 2 ? hipMemcpyDtoHAsync(host, device, SIZE, 0) : hipMemcpyHtoDAsync(device, host, SIZE, 0));
    });
}
