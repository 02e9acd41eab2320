#include <sys/mman.h>

#include "cases.h"

// The tests give each GPU this much.
constexpr size_t VRAM = 1024 * MIB;

__managed__ int managed_variable[COUNT];

__global__ void double_managed_variable() { managed_variable[threadIdx.x] *= 2; }

__global__ void count_threads(int *total) { atomicAdd_system(total, 1); }

static size_t free_vram() {
    size_t free, total;
    OK(hipMemGetInfo(&free, &total));
    CHECK(total == VRAM);
    return free;
}

CASE(pinned_memory) {
    int *values;
    OK(hipHostMalloc(&values, BYTES));
    std::iota(values, values + COUNT, 0);
    launch(values, 3, 2);
    OK(hipDeviceSynchronize());
    check_host_ramp(values, 3, 2);
    OK(hipHostFree(values));
}

CASE(managed_allocation) {
    int *values;
    OK(hipMallocManaged(&values, BYTES));
    std::iota(values, values + COUNT, 0);
    OK(hipMemAdvise(values, BYTES, hipMemAdviseSetPreferredLocation, 0));
    OK(hipMemPrefetchAsync(values, BYTES, 0));
    launch(values, 3, 2);
    OK(hipMemPrefetchAsync(values, BYTES, hipCpuDeviceId));
    OK(hipDeviceSynchronize());
    check_host_ramp(values, 3, 2);
    OK(hipFree(values));
}

CASE(managed_ranges_remember_advice_until_freed) {
    int is_supported, is_read_mostly, location;
    OK(hipDeviceGetAttribute(&is_supported, hipDeviceAttributeManagedMemory, 0));
    CHECK(is_supported);
    for (int round = 0; round < 2; round++) {
        int *first;
        OK(hipMallocManaged(&first, 3 * BYTES));
        int *middle = first + COUNT;
        OK(hipMemRangeGetAttribute(&is_read_mostly, 4, hipMemRangeAttributeReadMostly, middle, BYTES));
        CHECK(!is_read_mostly);
        OK(hipMemAdvise(middle, BYTES, hipMemAdviseSetReadMostly, 0));
        OK(hipMemAdvise(first, 2 * BYTES, hipMemAdviseSetPreferredLocation, 0));
        OK(hipMemRangeGetAttribute(&is_read_mostly, 4, hipMemRangeAttributeReadMostly, middle, BYTES));
        CHECK(is_read_mostly);
        OK(hipMemRangeGetAttribute(&is_read_mostly, 4, hipMemRangeAttributeReadMostly, first, 2 * BYTES));
        CHECK(!is_read_mostly);
        OK(hipMemRangeGetAttribute(&location, 4, hipMemRangeAttributePreferredLocation, first, 2 * BYTES));
        CHECK(location == 0);
        std::iota(middle + 9, middle + 9 + COUNT, 0);
        launch(middle + 9, 2, round);
        OK(hipDeviceSynchronize());
        check_host_ramp(middle + 9, 2, round);
        OK(hipFree(first));
    }
}

CASE(managed_variable) {
    std::iota(managed_variable, managed_variable + COUNT, 0);
    double_managed_variable<<<1, COUNT>>>();
    OK(hipDeviceSynchronize());
    check_host_ramp(managed_variable, 2, 0);
}

CASE(registered_memory_by_either_address) {
    std::vector<int> values = ramp();
    int *on_device;
    OK(hipHostRegister(values.data(), BYTES, hipHostRegisterMapped));
    OK(hipHostGetDevicePointer((void **)&on_device, values.data(), 0));
    launch(on_device, 2, 1);
    launch(values.data(), 3, 0);
    OK(hipDeviceSynchronize());
    check_host_ramp(values.data(), 6, 3);
    OK(hipHostUnregister(values.data()));
}

CASE(registered_neighbours_share_a_page) {
    std::vector<int> values(2 * COUNT);
    int *second = &values[COUNT];
    std::iota(second, second + COUNT, 0);
    OK(hipHostRegister(values.data(), BYTES, 0));
    OK(hipHostRegister(second, BYTES, 0));
    OK(hipHostUnregister(values.data()));
    launch(second, 2, 1);
    OK(hipDeviceSynchronize());
    check_host_ramp(second, 2, 1);
}

CASE(host_and_kernel_add_to_registered_memory) {
    static int total;
    OK(hipHostRegister(&total, sizeof total, 0));
    count_threads<<<16, 64>>>(&total);
    int by_host = 0;
    for (; hipStreamQuery(nullptr) == hipErrorNotReady; by_host++)
        __atomic_fetch_add(&total, 1, __ATOMIC_SEQ_CST);
    CHECK(total == by_host + 16 * 64);
}

CASE(stream_ordered_pool) {
    hipStream_t stream;
    OK(hipStreamCreate(&stream));
    for (int round = 2; round < 6; round++) {
        int *values;
        OK(hipMallocAsync(&values, round * MIB, stream));
        upload_ramp(values);
        launch(values, round, 1, stream);
        check_device_ramp(values, round, 1);
        OK(hipFreeAsync(values, stream));
        OK(hipStreamSynchronize(stream));
    }
}

CASE(one_buffer_at_two_virtual_addresses) {
    hipMemAllocationProp kind = {.type = hipMemAllocationTypePinned,
                                 .location = {hipMemLocationTypeDevice, 0}};
    hipMemAccessDesc access = {kind.location, hipMemAccessFlagsProtReadWrite};
    size_t size = 2 * MIB;
    hipMemGenericAllocationHandle_t buffer;
    char *range;
    OK(hipMemCreate(&buffer, size, &kind, 0));
    OK(hipMemAddressReserve((void **)&range, 2 * size, 0, nullptr, 0));
    for (char *address : {range, range + size}) {
        OK(hipMemMap(address, size, 0, buffer, 0));
        OK(hipMemSetAccess(address, size, &access, 1));
    }
    upload_ramp(range);
    launch((int *)(range + size), 5, 4);
    OK(hipDeviceSynchronize());
    OK(hipMemUnmap(range + size, size));
    check_device_ramp(range, 5, 4);
    OK(hipMemUnmap(range, size));
    size_t before = free_vram();
    OK(hipMemRelease(buffer));
    CHECK(free_vram() >= before + size);
    OK(hipMemAddressFree(range, 2 * size));
}

CASE(program_goes_on_after_running_out) {
    void *most, *too_much;
    OK(hipMalloc(&most, VRAM * 3 / 4));
    CHECK(hipMalloc(&too_much, VRAM / 2) == hipErrorOutOfMemory);
    CHECK(hipGetLastError() == hipErrorOutOfMemory);
    CHECK(free_vram() <= VRAM / 4);
    OK(hipFree(most));
    OK(hipMalloc(&too_much, VRAM / 2));
    check_that_the_gpu_works();
}

CASE(large_copies_of_unaligned_pageable_memory) {
    size_t count = 80 * MIB / sizeof(int) + 3;
    std::vector<int> sent = ramp(count), received(count);
    int *values;
    OK(hipMalloc(&values, count * sizeof(int)));
    OK(hipMemcpy(values, sent.data(), count * sizeof(int), hipMemcpyHostToDevice));
    launch(values, 2, 0);
    OK(hipMemcpy(received.data(), values, count * sizeof(int), hipMemcpyDeviceToHost));
    check_host_ramp(received.data(), 2, 0);
    CHECK(std::equal(sent.begin() + COUNT, sent.end(), received.begin() + COUNT));
}

CASE(copy_from_read_only_pages) {
    size_t size = 4 * MIB;
    int *source = (int *)mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
        *values;
    std::iota(source, source + COUNT, 0);
    CHECK(mprotect(source, size, PROT_READ) == 0);
    OK(hipMalloc(&values, size));
    OK(hipMemcpy(values, source, size, hipMemcpyHostToDevice));
    launch(values, 2, 9);
    check_device_ramp(values, 2, 9);
}

CASE(addresses_beyond_four_gibibytes) {
    char *huge;
    size_t far = 5000 * MIB;
    OK(hipHostMalloc(&huge, far + BYTES));
    std::iota((int *)(huge + far), (int *)(huge + far) + COUNT, 0);
    launch((int *)(huge + far), 7, 0);
    check_device_ramp(huge + far, 7, 0);
}

CASE(two_dimensional_copies) {
    constexpr int WIDTH = 37, HEIGHT = 23, HOST_WIDTH = 41;
    std::vector<int> sent = ramp(HOST_WIDTH * HEIGHT), received(WIDTH * HEIGHT);
    int *values;
    size_t pitch, row = WIDTH * sizeof(int);
    OK(hipMallocPitch((void **)&values, &pitch, row, HEIGHT));
    OK(hipMemset(values, 0, pitch * HEIGHT)); // the kernel works on the padding too
    OK(hipMemcpy2D(values, pitch, &sent[2], HOST_WIDTH * sizeof(int), row, HEIGHT, hipMemcpyHostToDevice));
    multiply_add<<<HEIGHT, pitch / sizeof(int)>>>(values, 2, 1);
    OK(hipMemcpy2D(received.data(), row, values, pitch, row, HEIGHT, hipMemcpyDeviceToHost));
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            CHECK(received[y * WIDTH + x] == (y * HOST_WIDTH + x + 2) * 2 + 1);
}

CASE(three_dimensional_copies) {
    constexpr int SIDE = 12, PART = 5;
    std::vector<int> sent = ramp(SIDE * SIDE * SIDE), received(PART * PART * PART);
    hipMemcpy3DParms in = {}, out = {};
    in.extent = make_hipExtent(SIDE * sizeof(int), SIDE, SIDE);
    in.srcPtr = make_hipPitchedPtr(sent.data(), SIDE * sizeof(int), SIDE, SIDE);
    in.kind = out.kind = hipMemcpyDefault;
    OK(hipMalloc3D(&in.dstPtr, in.extent));
    OK(hipMemset(in.dstPtr.ptr, 0, in.dstPtr.pitch * SIDE * SIDE)); // the kernel works on the padding too
    OK(hipMemcpy3D(&in));
    multiply_add<<<SIDE * SIDE, in.dstPtr.pitch / sizeof(int)>>>((int *)in.dstPtr.ptr, 3, 0);
    out.extent = make_hipExtent(PART * sizeof(int), PART, PART);
    out.srcPtr = in.dstPtr;
    out.srcPos = make_hipPos(1 * sizeof(int), 2, 3);
    out.dstPtr = make_hipPitchedPtr(received.data(), PART * sizeof(int), PART, PART);
    OK(hipMemcpy3D(&out));
    for (int i = 0; i < PART * PART * PART; i++) {
        int x = i % PART + 1, y = i / PART % PART + 2, z = i / PART / PART + 3;
        CHECK(received[i] == ((z * SIDE + y) * SIDE + x) * 3);
    }
}
