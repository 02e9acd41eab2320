// Compute units: how many there are, how many workgroups they hold, and their ids and clock.
#include <set>

#include "cases.h"

__device__ void meet(unsigned *arrived) {
    if (threadIdx.x == 0) {
        atomicAdd(arrived, 1);
        while (atomicAdd(arrived, 0) < gridDim.x)
            __builtin_amdgcn_s_sleep(1);
    }
    __syncthreads();
}

__global__ void meet_and_say_where(unsigned *arrived, unsigned *units) {
    meet(arrived);
    units[blockIdx.x] = __smid();
}

__global__ void print_around_meeting(unsigned *arrived) {
    if (threadIdx.x % warpSize == 0)
        printf("before %d\n", int(blockIdx.x * blockDim.x + threadIdx.x));
    meet(arrived);
    if (threadIdx.x % warpSize == 0)
        printf("after %d\n", int(blockIdx.x * blockDim.x + threadIdx.x));
}

__global__ void count_cycles_per_tick(double *ratio) {
    long long first_tick = wall_clock64(), first_cycle = clock64(), tick, cycle;
    do
        cycle = clock64(), tick = wall_clock64();
    while (tick - first_tick < 50000000);
    *ratio = double(cycle - first_cycle) / (tick - first_tick);
}

static unsigned *zeros(size_t count) {
    unsigned *values;
    OK(hipHostMalloc(&values, count * sizeof *values));
    std::fill_n(values, count, 0);
    return values;
}

static int attribute(hipDeviceAttribute_t name) {
    int value;
    OK(hipDeviceGetAttribute(&value, name, 0));
    return value;
}

static int workgroups() { return atoi(getenv("WORKGROUPS")); }

CASE(print_count) {
    check_that_the_gpu_works();
    printf("%d\n", attribute(hipDeviceAttributeMultiprocessorCount));
}

CASE(print_distinct_units) {
    unsigned *units = zeros(workgroups());
    meet_and_say_where<<<workgroups(), 256, 64 << 10>>>(zeros(1), units);
    OK(hipDeviceSynchronize());
    printf("%zu\n", std::set<unsigned>(units, units + workgroups()).size());
}

CASE(cooperative_launch) {
    unsigned *arrived = zeros(1), *units = zeros(workgroups());
    void *arguments[] = {&arrived, &units};
    OK(hipLaunchCooperativeKernel(meet_and_say_where, workgroups(), 256, arguments, 0, nullptr));
    OK(hipDeviceSynchronize());
    CHECK(int(*arrived) == workgroups());
}

CASE(print_from_every_wave) {
    print_around_meeting<<<workgroups(), 256>>>(zeros(1));
    OK(hipDeviceSynchronize());
}

CASE(clock_ticks_at_the_advertised_rate) {
    double *ratio = (double *)zeros(2);
    count_cycles_per_tick<<<1, 1>>>(ratio);
    OK(hipDeviceSynchronize());
    double kilohertz = *ratio * attribute(hipDeviceAttributeWallClockRate);
    CHECK(std::abs(kilohertz / attribute(hipDeviceAttributeClockRate) - 1) < 0.25);
}
