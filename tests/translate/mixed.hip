// Kernels of which only the first can be translated. The first two share a function.
#define KERNEL extern "C" __attribute__((global)) void
#define ITEM (__builtin_amdgcn_workgroup_id_x() * 96 + __builtin_amdgcn_workitem_id_x())

static __attribute__((device, noinline)) int scale(int x, int factor) { return x * factor + 1; }

KERNEL fits(int *data, int rounds) { data[ITEM] = scale(data[ITEM], rounds); }

KERNEL asks_where_it_runs(int *data, int rounds) {
    data[ITEM] = scale(__builtin_amdgcn_s_getreg(4 | 31 << 11), rounds);
}

KERNEL hoards(int *data, int rounds) {
    static __attribute__((shared)) int hoard[20000];
    hoard[data[ITEM] * rounds] = rounds;
    data[ITEM] = hoard[ITEM];
}
