// Adds two vectors of COUNT floats, ROUNDS times, and checks the sums. Prints the quickest round in seconds.
//
//   rocjitsu-run ./add COUNT ROUNDS
#include <hip/hip_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

__global__ void fill(float *a, float *b) {
  size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  a[i] = i % 1000, b[i] = 1;
}

__global__ void add(const float *a, float *b) {
  size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  b[i] += a[i];
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  constexpr size_t block = 256;
  size_t count = std::strtoull(argv[1], nullptr, 10) / block * block;
  int rounds = std::atoi(argv[2]);
  float *a, *b, last;
  if (hipMalloc(&a, count * sizeof(float)) || hipMalloc(&b, count * sizeof(float))) return 2;
  fill<<<count / block, block>>>(a, b);
  std::chrono::duration<double> best{1e9};
  for (int round = 0; round < rounds; ++round) {
    if (hipDeviceSynchronize()) return 2;
    auto start = std::chrono::steady_clock::now();
    add<<<count / block, block>>>(a, b);
    if (hipDeviceSynchronize()) return 2;
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  if (hipMemcpy(&last, b + count - 1, sizeof last, hipMemcpyDeviceToHost)) return 2;
  std::printf("%g\n", best.count());
  return last != 1 + float((count - 1) % 1000) * rounds;
}
