// Each program here is a set of tiny cases. `program CASE` runs one. With no argument, the program
// runs each in a process of its own, and prints "CASE passed" or "CASE failed".
#pragma once

#include <hip/hip_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#define CHECK(condition)                                                                    \
    do {                                                                                    \
        if (!(condition)) {                                                                 \
            fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition);        \
            _exit(1);                                                                       \
        }                                                                                   \
    } while (0)

#define OK(call)                                                                            \
    do {                                                                                    \
        if (hipError_t error = (call)) {                                                    \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, hipGetErrorName(error));     \
            _exit(1);                                                                       \
        }                                                                                   \
    } while (0)

inline std::map<std::string, void (*)()> cases;

#define CASE(name)                                                                          \
    static void name##_case();                                                              \
    static const bool name##_is_listed = cases.emplace(#name, name##_case).second;          \
    static void name##_case()

constexpr int COUNT = 1024;
constexpr size_t BYTES = COUNT * sizeof(int);
constexpr size_t MIB = 1 << 20;

__global__ void multiply_add(int *values, int factor, int addend) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] = values[i] * factor + addend;
}

inline void launch(int *values, int factor, int addend, hipStream_t stream = nullptr) {
    multiply_add<<<COUNT / 128, 128, 0, stream>>>(values, factor, addend);
    OK(hipGetLastError());
}

// 0, 1, 2...
inline std::vector<int> ramp(size_t count = COUNT) {
    std::vector<int> values(count);
    std::iota(values.begin(), values.end(), 0);
    return values;
}

inline void upload_ramp(void *values) { OK(hipMemcpy(values, ramp().data(), BYTES, hipMemcpyDefault)); }

inline int *device_ramp() {
    int *values;
    OK(hipMalloc(&values, BYTES));
    upload_ramp(values);
    return values;
}

inline void check_host_ramp(const int *values, int factor, int addend) {
    for (int i = 0; i < COUNT; i++)
        CHECK(values[i] == i * factor + addend);
}

inline void check_device_ramp(const void *values, int factor, int addend) {
    std::vector<int> copy(COUNT);
    OK(hipMemcpy(copy.data(), values, BYTES, hipMemcpyDefault));
    check_host_ramp(copy.data(), factor, addend);
}

inline void check_that_the_gpu_works() {
    int *values = device_ramp();
    launch(values, 3, 1);
    check_device_ramp(values, 3, 1);
    OK(hipFree(values));
}

inline bool succeeded(pid_t child) {
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

template <typename Work> pid_t in_child(Work work) {
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        work();
        exit(0);
    }
    return child;
}

inline void become_case(const char *name) {
    execl("/proc/self/exe", name, name, nullptr);
    _exit(1);
}

int main(int count, char **words) {
    if (count > 1) {
        cases.at(words[1])();
        return 0;
    }
    for (auto &entry : cases) {
        const char *name = entry.first.c_str();
        printf("%s %s\n", name, succeeded(in_child([=] { become_case(name); })) ? "passed" : "failed");
    }
}
