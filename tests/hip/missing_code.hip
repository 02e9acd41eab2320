// Uses GPU code in the way that its argument names. It declares what it needs, so that it builds without ROCm.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x = 1) : x(x), y(1), z(1) {}
};

extern "C" {
int __hipPushCallConfiguration(dim3 grid, dim3 block, size_t lds = 0, void *stream = nullptr);
int hipLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t lds, void *stream);
int hipDeviceSynchronize();
int hipGetLastError();
int hipGetSymbolSize(size_t *size, const void *symbol);
int hipOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *kernel, int size, size_t lds);
int hipModuleLoad(void **module, const char *path);
int hipModuleLoadData(void **module, const void *image);
}

__attribute__((device)) int variable;

static __attribute__((global)) void kernel() { variable = 1; }

extern "C" int use(const char *how, const char *path) {
    static char image[1 << 20];
    void *module;
    size_t size;
    int blocks;
    if (strcmp(how, "launch") == 0)
        kernel<<<1, 1>>>();
    if (strcmp(how, "occupancy") == 0)
        return hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, (const void *)kernel, 64, 0);
    if (strcmp(how, "variable") == 0)
        return hipGetSymbolSize(&size, &variable);
    if (strcmp(how, "file") == 0)
        return hipModuleLoad(&module, path);
    if (strcmp(how, "data") == 0 && fread(image, 1, sizeof image, fopen(path, "rb")))
        return hipModuleLoadData(&module, image);
    int status = hipGetLastError();
    return status ? status : hipDeviceSynchronize();
}

int main(int, char **arguments) { printf("%d\n", use(arguments[1], arguments[2])); }
