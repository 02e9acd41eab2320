// Kernels with bugs, built without HIP's headers. The tests find a line by the comment at its end.
#include "header.h"
#define KERNEL extern "C" __attribute__((global)) void
#define ITEM int(__builtin_amdgcn_workitem_id_x())

namespace app {
template <typename T> __attribute__((global)) void fill(T *out) {
  library::put_at(out, ITEM + 1, T(1));  // fill
}
template __attribute__((global)) void fill(_Float16 *);
}  // namespace app

// These overrun the LDS, after which a kernel runs on.
extern __attribute__((shared)) int staged[];
#define KEEP_APART asm volatile("" ::: "memory")

KERNEL unrolled(int *) {
#pragma unroll
  for (int row = 1; row <= 4; row++) {
    staged[64 * row + ITEM] = row;
    KEEP_APART;
  }
}

KERNEL two_calls(int *) {
  library::put(staged + ITEM, 1);
  KEEP_APART;
  library::put(staged + 64 + ITEM, 2);
}

KERNEL two_on_a_line(int *) { staged[ITEM] = 1; KEEP_APART; staged[64 + ITEM] = 2; }

KERNEL unrolled_race(int *out) {
#pragma unroll
  for (int row = 0; row < 4; row++)
    out[64 * row + ITEM % 64] = out[64 * row + ITEM % 64] + ITEM;  // race
}
