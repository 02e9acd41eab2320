#include <algorithm>
#include <chrono>
#include <thread>

#include "cases.h"

static hipStream_t new_stream() {
    hipStream_t stream;
    OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    return stream;
}

static int *shared_flags() {
    int *flags;
    OK(hipHostMalloc(&flags, BYTES, hipHostMallocCoherent));
    std::fill_n(flags, COUNT, 0);
    return flags;
}

// Waits for each number in turn, and answers with the next.
__global__ void count_with_partner(int *flag, int first, int last) {
    for (int turn = first; turn < last; turn += 2) {
        while (__hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM) != turn) {
        }
        __hip_atomic_store(flag, turn + 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
    }
}

CASE(more_launches_than_the_ring_holds) {
    int *values = device_ramp();
    for (int i = 0; i < 20000; i++)
        multiply_add<<<1, 1>>>(values, 1, 1);
    int first;
    OK(hipMemcpy(&first, values, sizeof first, hipMemcpyDeviceToHost));
    CHECK(first == 20000);
}

CASE(events_order_streams) {
    int *values = device_ramp();
    hipEvent_t done;
    OK(hipEventCreate(&done));
    for (int i = 0; i < 10; i++) {
        hipStream_t stream = new_stream();
        OK(hipStreamWaitEvent(stream, done));
        launch(values, 2, 1, stream);
        OK(hipEventRecord(done, stream));
    }
    OK(hipEventSynchronize(done));
    check_device_ramp(values, 1024, 1023);
}

CASE(priorities_and_cu_masks) {
    int least, greatest;
    OK(hipDeviceGetStreamPriorityRange(&least, &greatest));
    hipStream_t streams[3];
    uint32_t mask = 0b11;
    OK(hipStreamCreateWithPriority(&streams[0], hipStreamDefault, least));
    OK(hipStreamCreateWithPriority(&streams[1], hipStreamDefault, greatest));
    OK(hipExtStreamCreateWithCUMask(&streams[2], 1, &mask));
    int *values = device_ramp();
    for (hipStream_t stream : streams) {
        launch(values, 2, 0, stream);
        OK(hipStreamSynchronize(stream));
        OK(hipStreamDestroy(stream));
    }
    check_device_ramp(values, 8, 0);
}

CASE(events_time_what_lies_between_them) {
    using namespace std::chrono;
    int *flag = shared_flags();
    hipEvent_t start, end;
    OK(hipEventCreate(&start));
    OK(hipEventCreate(&end));
    auto before = steady_clock::now();
    OK(hipEventRecord(start));
    OK(hipEventSynchronize(start));
    count_with_partner<<<1, 1>>>(flag, 1, 2);
    OK(hipEventRecord(end));
    std::this_thread::sleep_for(50ms);
    CHECK(hipEventQuery(end) == hipErrorNotReady);
    __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
    OK(hipEventSynchronize(end));
    float measured, outer = duration<float, std::milli>(steady_clock::now() - before).count();
    OK(hipEventElapsedTime(&measured, start, end));
    CHECK(measured > 49 && measured < outer + 1);
}

CASE(host_function_runs_between_kernels) {
    int *values = shared_flags();
    upload_ramp(values);
    hipStream_t stream = new_stream();
    launch(values, 2, 0, stream);
    auto add_five = [](void *values) {
        std::for_each_n((int *)values, COUNT, [](int &value) { value += 5; });
    };
    OK(hipLaunchHostFunc(stream, add_five, values));
    launch(values, 3, 0, stream);
    OK(hipStreamSynchronize(stream));
    check_host_ramp(values, 6, 15);
}

CASE(captured_graph_with_branches) {
    int *left = device_ramp(), *right = device_ramp(), *result = shared_flags();
    hipStream_t trunk = new_stream(), branch = new_stream();
    hipEvent_t forked, joined;
    OK(hipEventCreate(&forked));
    OK(hipEventCreate(&joined));
    OK(hipStreamBeginCapture(trunk, hipStreamCaptureModeGlobal));
    OK(hipEventRecord(forked, trunk));
    OK(hipStreamWaitEvent(branch, forked));
    launch(left, 2, 0, trunk);
    launch(right, 1, 7, branch);
    OK(hipEventRecord(joined, branch));
    OK(hipStreamWaitEvent(trunk, joined));
    OK(hipMemcpyAsync(result, right, BYTES, hipMemcpyDeviceToHost, trunk));
    hipGraph_t graph;
    hipGraphExec_t ready;
    OK(hipStreamEndCapture(trunk, &graph));
    OK(hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0));
    for (int i = 0; i < 3; i++)
        OK(hipGraphLaunch(ready, trunk));
    OK(hipStreamSynchronize(trunk));
    check_device_ramp(left, 8, 0);
    check_host_ramp(result, 1, 21);
}

CASE(host_and_kernel_poll_each_other) {
    int *flag = shared_flags();
    count_with_partner<<<1, 1>>>(flag, 0, 20);
    for (int turn = 1; turn < 20; turn += 2) {
        while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) != turn)
            CHECK(hipStreamQuery(nullptr) == hipErrorNotReady || *flag == turn);
        __atomic_store_n(flag, turn + 1, __ATOMIC_RELEASE);
    }
    OK(hipDeviceSynchronize());
}

CASE(kernels_of_two_streams_poll_each_other) {
    int *flag = shared_flags();
    count_with_partner<<<1, 1, 0, new_stream()>>>(flag, 1, 20);
    count_with_partner<<<1, 1, 0, new_stream()>>>(flag, 0, 20);
    OK(hipDeviceSynchronize());
    CHECK(*flag == 20);
}

CASE(stream_waits_for_a_value) {
    uint64_t *gate;
    OK(hipExtMallocWithFlags((void **)&gate, sizeof *gate, hipMallocSignalMemory));
    *gate = 0;
    int *values = device_ramp();
    hipStream_t waiter = new_stream(), writer = new_stream();
    OK(hipStreamWaitValue64(waiter, gate, 42, hipStreamWaitValueEq));
    launch(values, 2, 0, waiter);
    launch(values, 1, 5, writer);
    OK(hipStreamWriteValue64(writer, gate, 42, 0));
    OK(hipDeviceSynchronize());
    check_device_ramp(values, 2, 10);
}

CASE(eight_threads_at_once) {
    std::vector<std::thread> threads;
    for (int addend = 0; addend < 8; addend++)
        threads.emplace_back([=] {
            hipStream_t stream = new_stream();
            for (int round = 0; round < 10; round++) {
                int *values = device_ramp();
                launch(values, round + 2, addend, stream);
                OK(hipStreamSynchronize(stream));
                check_device_ramp(values, round + 2, addend);
                OK(hipFree(values));
            }
        });
    for (auto &thread : threads)
        thread.join();
}
