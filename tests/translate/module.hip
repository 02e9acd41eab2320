// module FILE LDS_BYTES KERNEL...: runs each kernel(int *data, int rounds) on 0 to 191, and prints the data.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>

#define OK(call)                                               \
    if (hipError_t error = call) {                             \
        fprintf(stderr, #call ": %s\n", hipGetErrorName(error)); \
        return 1;                                              \
    }

int main(int count, char **words) {
    int values[192], rounds = 5, *data;
    void *arguments[] = {&data, &rounds};
    hipModule_t module;
    OK(hipModuleLoad(&module, words[1]));
    OK(hipMalloc(&data, sizeof values));
    for (int word = 3; word < count; word++) {
        hipFunction_t kernel;
        OK(hipModuleGetFunction(&kernel, module, words[word]));
        std::iota(std::begin(values), std::end(values), 0);
        OK(hipMemcpy(data, values, sizeof values, hipMemcpyDefault));
        OK(hipModuleLaunchKernel(kernel, 2, 1, 1, 96, 1, 1, atoi(words[2]), nullptr, arguments, nullptr));
        OK(hipMemcpy(values, data, sizeof values, hipMemcpyDefault));
        for (int value : values)
            printf("%d ", value);
        printf("\n");
        fflush(stdout);
    }
}
