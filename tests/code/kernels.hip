// Two kernels and a function that one of them calls. It needs no HIP headers.

#define KERNEL extern "C" __attribute__((global)) void
#define FUNCTION extern "C" __attribute__((device, noinline))

// What the host's stubs call, which the headers would declare.
struct dim3 {
    unsigned x, y, z;
};
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);

FUNCTION float square(float x) { return x * x; }

KERNEL squares(float *values)
{
    float *value = values + __builtin_amdgcn_workitem_id_x();
    *value = square(*value);
}

KERNEL reverse(_Float16 *values, int count)
{
    __attribute__((shared)) _Float16 copy[256];
    unsigned lane = __builtin_amdgcn_workitem_id_x();
    copy[lane] = values[lane] + 1;
    __builtin_amdgcn_s_barrier();
    values[lane] = copy[count - lane];
}
