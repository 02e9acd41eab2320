// Kernels that need more of the runtime than a launch.
#include <hip/hip_cooperative_groups.h>
#include <hip/hiprtc.h>

#include <set>

#include "cases.h"

__global__ void greet() { printf("%s %d.%d\n", "lane", (int)blockIdx.x, (int)threadIdx.x); }

CASE(device_printf) {
    FILE *captured = tmpfile();
    dup2(fileno(captured), STDOUT_FILENO);
    greet<<<2, 3>>>();
    OK(hipDeviceSynchronize());
    fflush(stdout);
    rewind(captured);
    std::multiset<std::string> lines;
    for (char line[32]; fgets(line, sizeof line, captured);)
        lines.insert(line);
    CHECK(lines == (std::multiset<std::string>{"lane 0.0\n", "lane 0.1\n", "lane 0.2\n", "lane 1.0\n",
                                               "lane 1.1\n", "lane 1.2\n"}));
}

__global__ void keep_on_heap(int *values, int **blocks) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    blocks[i] = (int *)malloc(i == 0 ? 1 << 20 : 16 + i % 100); // the host serves large requests
    *blocks[i] = values[i] * 2;
}

__global__ void take_from_heap(int *values, int **blocks) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] = *blocks[i];
    free(blocks[i]);
}

CASE(device_malloc) {
    int *values = device_ramp(), **blocks;
    OK(hipMalloc(&blocks, COUNT * sizeof(int *)));
    keep_on_heap<<<COUNT / 64, 64>>>(values, blocks);
    take_from_heap<<<COUNT / 64, 64>>>(values, blocks);
    check_device_ramp(values, 2, 0);
}

__global__ void add_neighbouring_blocks(int *values, int rounds) {
    auto grid = cooperative_groups::this_grid();
    for (int round = 0; round < rounds; round++) {
        int other = values[(grid.thread_rank() + blockDim.x) % grid.size()];
        grid.sync();
        values[grid.thread_rank()] += other;
        grid.sync();
    }
}

CASE(cooperative_launch_at_full_occupancy) {
    int threads = 256, rounds = 3, units, blocks_per_unit, *values;
    OK(hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, 0));
    OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_per_unit, add_neighbouring_blocks, threads, 0));
    int blocks = units * blocks_per_unit, count = blocks * threads;
    std::vector<int> expected = ramp(count), found(count);
    OK(hipMalloc(&values, count * sizeof(int)));
    OK(hipMemcpy(values, expected.data(), count * sizeof(int), hipMemcpyHostToDevice));
    void *arguments[] = {&values, &rounds};
    OK(hipLaunchCooperativeKernel(add_neighbouring_blocks, blocks, threads, arguments, 0, nullptr));
    OK(hipMemcpy(found.data(), values, count * sizeof(int), hipMemcpyDeviceToHost));
    for (int round = 0; round < rounds; round++) {
        std::vector<int> before = expected;
        for (int i = 0; i < count; i++)
            expected[i] += before[(i + threads) % count];
    }
    CHECK(found == expected);
}

__global__ void look_up_in_private_table(int *values) {
    constexpr int ENTRIES = 16384;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    volatile int table[ENTRIES];
    for (int entry = 0; entry < ENTRIES; entry += 16)
        table[entry] = entry + i;
    values[i] = table[values[i] * 16];
}

CASE(large_scratch) {
    int *values = device_ramp();
    look_up_in_private_table<<<COUNT / 128, 128>>>(values);
    check_device_ramp(values, 17, 0);
}

// Each is loaded where the last one was, so stale code would give the last one's result.
CASE(modules_compiled_at_run_time) {
    int *values = device_ramp();
    for (std::string step : {"*= 3", "+= 4"}) {
        std::string source = "extern \"C\" __global__ void step(int *v) { v[threadIdx.x] " + step + "; }";
        hiprtcProgram program;
        size_t size;
        CHECK(hiprtcCreateProgram(&program, source.c_str(), "step.hip", 0, nullptr, nullptr) ==
              HIPRTC_SUCCESS);
        CHECK(hiprtcCompileProgram(program, 0, nullptr) == HIPRTC_SUCCESS);
        CHECK(hiprtcGetCodeSize(program, &size) == HIPRTC_SUCCESS);
        std::vector<char> code(size);
        CHECK(hiprtcGetCode(program, code.data()) == HIPRTC_SUCCESS);

        hipModule_t module;
        hipFunction_t kernel;
        void *arguments[] = {&values};
        OK(hipModuleLoadData(&module, code.data()));
        OK(hipModuleGetFunction(&kernel, module, "step"));
        OK(hipModuleLaunchKernel(kernel, 1, 1, 1, COUNT, 1, 1, 0, nullptr, arguments, nullptr));
        OK(hipDeviceSynchronize());
        OK(hipModuleUnload(module));
    }
    check_device_ramp(values, 3, 4);
}
