// Kernels that are right in any order, and kernels that count on one. Built without HIP's headers.
#define KERNEL extern "C" __attribute__((global)) void
#define ITEM int(__builtin_amdgcn_workitem_id_x())
#define GROUP int(__builtin_amdgcn_workgroup_id_x())
#define INLINE __attribute__((device, always_inline)) inline

INLINE int fetch_add(int *place, int addend) { return __atomic_fetch_add(place, addend, __ATOMIC_ACQ_REL); }

INLINE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// Notes the order in which waves come by. The first element is the counter.
KERNEL arrive(int *log) {
  if (ITEM % 64 == 0) log[1 + fetch_add(log, 1)] = 4 * GROUP + ITEM / 64;
}

KERNEL lose_updates(int *total) {
  if (ITEM == 0) *total += 1;
}

// Each wave reads what the other stores, with no barrier.
KERNEL exchange(int *passed, int *seen, int other) {
  passed[ITEM] = 1;
  seen[ITEM] = passed[ITEM ^ other];
}

// Each tile of 256 is summed in the LDS. Its workgroup then waits for the sum of the tiles before it, plus 1.
KERNEL scan(const int *values, int *sums, int *tickets) {
  __attribute__((shared)) int tile, partial[256];
  if (ITEM == 0) tile = tickets ? fetch_add(tickets, 1) : GROUP;
  barrier();
  partial[ITEM] = values[256 * tile + ITEM];
  for (int half = 128; half; half /= 2) {
    barrier();
    if (ITEM < half) partial[ITEM] += partial[ITEM + half];
  }
  if (ITEM == 0) {
    int before = 1;
    while (tile && !(before = fetch_add(sums + tile - 1, 0))) __builtin_amdgcn_s_sleep(1);
    fetch_add(sums + tile, before + partial[0]);
  }
}
