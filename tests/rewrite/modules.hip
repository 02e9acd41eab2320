// modules FILE ENDING: launches kernels of a module, loads it afresh and does so again, and then ends as told.
#include <hip/hip_runtime.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

#define CHECK(call)                                                  \
    do {                                                             \
        if (int status = (call)) {                                   \
            std::fprintf(stderr, "%s returned %d\n", #call, status); \
            std::exit(2);                                            \
        }                                                            \
    } while (0)

constexpr int ITEMS = 192, BLOCK = 96;

static void launch(hipModule_t module, const char *name) {
    hipFunction_t kernel;
    CHECK(hipModuleGetFunction(&kernel, module, name));
    std::vector<int> host(ITEMS);
    std::iota(host.begin(), host.end(), 0);
    int *data, rounds = 5;
    CHECK(hipMalloc(&data, ITEMS * sizeof(int)));
    CHECK(hipMemcpy(data, host.data(), ITEMS * sizeof(int), hipMemcpyHostToDevice));
    void *arguments[] = {&data, &rounds};
    CHECK(hipModuleLaunchKernel(kernel, ITEMS / BLOCK, 1, 1, BLOCK, 1, 1, 0, nullptr, arguments, nullptr));
    CHECK(hipMemcpy(host.data(), data, ITEMS * sizeof(int), hipMemcpyDeviceToHost));
    CHECK(hipFree(data));
    std::printf("%s", name);
    for (int value : host)
        std::printf(" %d", value);
    std::printf("\n");
}

static void print_variable(hipModule_t module, const char *name) {
    hipDeviceptr_t address;
    size_t size;
    CHECK(hipModuleGetGlobal(&address, &size, module, name));
    std::vector<unsigned long long> numbers(size / 8);
    CHECK(hipMemcpyDtoH(numbers.data(), address, size));
    std::printf("%s", name);
    for (auto number : numbers)
        std::printf(" %llu", number);
    std::printf("\n");
}

// Any other ending than "killed" is the name of a variable to print, or "unloaded".
int main(int, char **argv) {
    std::string ending = argv[2];
    for (int load = 0; load < 2; load++) {
        hipModule_t module;
        CHECK(hipModuleLoad(&module, argv[1]));
        for (const char *name : {"look_up", "collatz", "calls", "recurses", "calls_by_pointer", "shares"})
            launch(module, name);
        std::fflush(stdout);
        if (load == 1 && ending == "killed")
            std::raise(SIGKILL);
        if (load == 1 && ending != "unloaded")
            print_variable(module, ending.c_str());
        CHECK(hipModuleUnload(module));
    }
}
