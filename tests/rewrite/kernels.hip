// Several kernels in one object, with tables, calls, pointers to functions, loops and divergence.
#define DEVICE __attribute__((device))
#define CALLED __attribute__((device, noinline))
#define KERNEL extern "C" __attribute__((global))

// What the host's stubs call, which the headers would declare.
struct dim3 {
    unsigned x, y, z;
};
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);

DEVICE static int item() { return __builtin_amdgcn_workgroup_id_x() * 96 + __builtin_amdgcn_workitem_id_x(); }

DEVICE int table[64] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3};
DEVICE static const int primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};
DEVICE int launches;

KERNEL void look_up(int *data, int rounds) {
    int x = data[item()];
    for (int i = 0; i < rounds; i++)
        x += table[x & 63] + primes[i & 7];
    data[item()] = x;
    if (item() == 0)
        launches++;
}

KERNEL void collatz(int *data, int rounds) {
    int x = data[item()], steps = 0;
    for (; x > 1 && steps < rounds; steps++) {
        if (x & 1) {
            data[item()] = x;
            x = 3 * x + 1;
        } else {
            x /= 2;
        }
    }
    data[item()] = steps * 1000 + x;
}

CALLED int scale(int x) { return x * table[x & 7]; }
CALLED int either(int x) { return x & 1 ? scale(x) + scale(x + 1) : scale(x + 7); }
CALLED int tail(int x) { return scale(x + 2); }
CALLED int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

KERNEL void calls(int *data, int rounds) {
    int x = data[item()];
    for (int i = 0; i < rounds; i++)
        x = (either(x) + tail(i)) & 0xFFFF;
    data[item()] = x;
}

KERNEL void recurses(int *data, int rounds) { data[item()] = fibonacci(data[item()] % 6) + rounds; }

DEVICE int (*functions[2])(int) = {scale, either};

KERNEL void calls_by_pointer(int *data, int rounds) { data[item()] = functions[rounds & 1](data[item()]); }

KERNEL void shares(int *data, int rounds) {
    __attribute__((shared)) int values[96];
    int lane = __builtin_amdgcn_workitem_id_x();
    volatile int own[16];
    for (int i = 0; i < 16; i++)
        own[i] = i * lane;
    values[lane] = data[item()];
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
    int sum = 0;
    for (int i = 0; i < rounds; i++)
        sum += values[(lane + i) % 96] + own[i & 15];
    data[item()] = sum;
}
