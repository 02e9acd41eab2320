// The compiler does not wait for what inline assembly loads. With an argument, neither does one kernel.
#include <hip/hip_runtime.h>

#ifdef __GFX9__
#define LOAD "global_load_dword"
#define WAIT_FOR_LOADS "s_waitcnt vmcnt(0)"
#else
#define LOAD "global_load_b32"
#define WAIT_FOR_LOADS "s_wait_loadcnt 0"
#endif

template <bool waits> __global__ void triple(int *numbers) {
  int *place = numbers + threadIdx.x, value;
  asm volatile(LOAD " %0, %1, off" : "=v"(value) : "v"(place));  // early
  if (waits) asm volatile(WAIT_FOR_LOADS : "+v"(value));
  *place = 3 * value;  // late
}

int main(int count, char **) {
  int *numbers;
  if (hipMalloc(&numbers, 128 * sizeof(int)) || hipMemset(numbers, 0, 128 * sizeof(int))) return 2;
  for (int round = 0; round < 3; round++) {
    if (count > 1) triple<false><<<1, 128>>>(numbers);
    triple<true><<<1, 128>>>(numbers);
  }
  return hipDeviceSynchronize() ? 2 : 0;
}
