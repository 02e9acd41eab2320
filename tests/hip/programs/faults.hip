// Each case commits one fault, in lane 5 of workgroup 2, and prints the error that HIP gives it.
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cassert>

#include "cases.h"

__device__ bool is_culprit() { return blockIdx.x == 2 && threadIdx.x == 5; }

extern "C" __global__ void store_to(int *address) {
    if (is_culprit())
        *address = 1;
}

extern "C" __global__ void fail_assertion() { assert(!is_culprit()); }

extern "C" __global__ void trap() {
    if (is_culprit())
        __builtin_trap();
}

extern "C" __global__ void run_garbage() {
    if (is_culprit())
        asm volatile(".long 0xffffffff");
}

extern "C" __global__ void spin(volatile int *values) {
    while (is_culprit() && values[0] == 0) {
    }
}

static void print_outcome() { puts(hipGetErrorName(hipDeviceSynchronize())); }

static void store_wildly() {
    store_to<<<4, 64>>>((int *)0xdead0000);
    print_outcome();
}

CASE(wild_store) { store_wildly(); }

CASE(store_after_free) {
    int *values;
    OK(hipMalloc(&values, 64 * MIB));
    OK(hipFree(values));
    store_to<<<4, 64>>>(values);
    print_outcome();
}

CASE(store_to_unregistered_host_memory) {
    store_to<<<4, 64>>>(new int);
    print_outcome();
}

CASE(store_to_registered_memory_that_is_gone) {
    int *page = (int *)mmap(nullptr, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    OK(hipHostRegister(page, BYTES, 0));
    mprotect(page, BYTES, PROT_NONE);
    store_to<<<4, 64>>>(page);
    print_outcome();
}

static int *large_registered_mapping() {
    int *pages = (int *)mmap(nullptr, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    OK(hipHostRegister(pages, MIB, 0));
    return pages;
}

CASE(store_to_moved_memory_that_is_read_only) {
    int *pages = large_registered_mapping();
    mprotect(pages, MIB, PROT_READ);
    store_to<<<4, 64>>>(pages + COUNT);
    print_outcome();
}

// The C library's own `free` unmaps as directly as this. The hole is too small for any later mapping.
CASE(store_to_moved_memory_that_is_unmapped) {
    check_that_the_gpu_works();
    int *pages = large_registered_mapping();
    syscall(SYS_munmap, pages + COUNT, BYTES);
    store_to<<<4, 64>>>(pages + COUNT);
    print_outcome();
}

CASE(assertion) {
    fail_assertion<<<4, 64>>>();
    print_outcome();
}

CASE(trap) {
    trap<<<4, 64>>>();
    print_outcome();
}

CASE(illegal_instruction) {
    run_garbage<<<4, 64>>>();
    print_outcome();
}

CASE(endless_kernel) {
    spin<<<4, 64>>>(device_ramp());
    print_outcome();
}

// The launches before the last are short, so the emulator has a quicker path ready for it.
CASE(wild_store_in_a_repeated_launch) {
    int *values = device_ramp();
    for (int round = 0; round < 4; round++)
        store_to<<<4, 64>>>(values);
    store_wildly();
}

CASE(endless_repeated_launch) {
    int *values = device_ramp();
    for (int round = 0; round < 4; round++)
        spin<<<4, 64>>>(values + 1);
    spin<<<4, 64>>>(values);
    print_outcome();
}

CASE(fault_in_a_child) {
    pid_t child = in_child(store_wildly);
    int *values = device_ramp();
    waitpid(child, nullptr, 0);
    launch(values, 2, 1);
    check_device_ramp(values, 2, 1);
    print_outcome();
}
