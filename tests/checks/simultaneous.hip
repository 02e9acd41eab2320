// Two workgroups of one work-item meet, and then race for a new dword, round after round.
#define KERNEL(name) extern "C" __attribute__((__global__)) void name(long *arrivals, int *out, int rounds)
#define INLINE __attribute__((device, always_inline)) inline
#define block __builtin_amdgcn_workgroup_id_x()

// With atomics, meeting would put some rounds' accesses in order.
INLINE void meet(long *arrivals, int round) {
  arrivals[block] = round + 1;
  do asm volatile("" ::: "memory");
  while (arrivals[1 - block] <= round);
}

KERNEL(both_write) {
  for (int round = 0; round < rounds; round++) {
    meet(arrivals, round);
    out[round] = block;
  }
}

KERNEL(one_reads) {
  for (int round = 0; round < rounds; round++) {
    meet(arrivals, round);
    if (block)
      out[round] = 1;
    else
      out[rounds + round] = out[round];
  }
}
