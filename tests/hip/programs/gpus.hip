// The tests give these four GPUs.
#include "cases.h"

static int gpu_count() {
    int count;
    OK(hipGetDeviceCount(&count));
    return count;
}

CASE(each_gpu_is_its_own) {
    CHECK(gpu_count() == 4);
    std::map<std::string, int> by_bus;
    for (int gpu = 0; gpu < 4; gpu++) {
        char bus[32];
        OK(hipDeviceGetPCIBusId(bus, sizeof bus, gpu));
        CHECK(by_bus.emplace(bus, gpu).second);
        OK(hipSetDevice(gpu));
        check_that_the_gpu_works();
    }
}

CASE(visible_devices) {
    setenv("HIP_VISIBLE_DEVICES", "3,1", true);
    CHECK(gpu_count() == 2);
    int first_bus, second_bus;
    OK(hipDeviceGetAttribute(&first_bus, hipDeviceAttributePciBusId, 0));
    OK(hipDeviceGetAttribute(&second_bus, hipDeviceAttributePciBusId, 1));
    CHECK(first_bus > second_bus);
    check_that_the_gpu_works();
}

CASE(kernel_reaches_a_peer) {
    int *values = device_ramp(), is_possible;
    OK(hipDeviceCanAccessPeer(&is_possible, 2, 0));
    CHECK(is_possible);
    OK(hipSetDevice(2));
    OK(hipDeviceEnablePeerAccess(0, 0));
    launch(values, 4, 3);
    OK(hipDeviceSynchronize());
    check_device_ramp(values, 4, 3);
}

CASE(copies_around_the_ring) {
    int *previous = nullptr;
    for (int gpu = 0; gpu < 4; gpu++) {
        int *values;
        OK(hipSetDevice(gpu));
        OK(hipMalloc(&values, 4 * MIB));
        if (previous)
            OK(hipMemcpyPeer(values, gpu, previous, gpu - 1, 4 * MIB));
        else
            upload_ramp(values);
        launch(values, 2, 0);
        OK(hipDeviceSynchronize());
        previous = values;
    }
    check_device_ramp(previous, 16, 0);
}

CASE(gpu_waits_for_the_event_of_another) {
    int *values;
    hipEvent_t done;
    OK(hipHostMalloc(&values, BYTES, hipHostMallocPortable));
    upload_ramp(values);
    OK(hipEventCreate(&done));
    launch(values, 2, 1);
    OK(hipEventRecord(done));
    OK(hipSetDevice(1));
    OK(hipStreamWaitEvent(nullptr, done));
    launch(values, 3, 0);
    OK(hipDeviceSynchronize());
    check_host_ramp(values, 6, 3);
}
