// Built without HIP's headers.
#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE __attribute__((device))

struct Pair {
  short count;
  double scale;
};

extern "C" {
DEVICE int table[4] = {10, 20, 30, 40};
DEVICE int *cursor = &table[2];
}

KERNEL saxpy(float a, const float *x, float *y, unsigned long n) {
  unsigned i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
               __builtin_amdgcn_workitem_id_x();
  if (i < n) y[i] += a * x[i];
}

KERNEL describe(Pair pair, signed char small, const int *optional, double *out) {
  out[0] = pair.count * pair.scale, out[1] = small, out[2] = optional == nullptr;
  out[3] = __builtin_amdgcn_workgroup_size_y(), out[4] = __builtin_amdgcn_grid_size_z();
}

KERNEL advance() { ++*cursor; }

KERNEL reverse(int *values) {
  extern __attribute__((shared)) int staged[];
  unsigned i = __builtin_amdgcn_workitem_id_x();
  staged[i] = values[i];
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  values[i] = staged[__builtin_amdgcn_workgroup_size_x() - 1 - i];
}

KERNEL spin(volatile int *flag) {
  while (!*flag) __builtin_amdgcn_s_sleep(1);
}
