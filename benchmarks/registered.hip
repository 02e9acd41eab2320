// One kernel on registered and on pinned host memory. Prints one JSON line, with the best of five for each.
//
//   rocjitsu-run --threads 1 ./registered
#include "yardstick.h"

constexpr size_t n = 1 << 22;

__global__ void add_kernel(const float *x, float *y) {
  size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  y[i] += x[i];
}

// Gives the seconds of one launch on 2 * n floats of host memory, and exits if the sums are wrong.
double time_on(float *host) {
  constexpr int launches = 6;
  float *device;
  MUST(hipHostGetDevicePointer(reinterpret_cast<void **>(&device), host, 0));
  for (size_t i = 0; i < n; ++i) host[i] = i % 1000, host[n + i] = 1;
  double best = 1e9;
  for (int launch = 0; launch < launches; ++launch)
    best = std::min(best, seconds([&] {
                      add_kernel<<<n / 256, 256>>>(device, device + n);
                      MUST(hipDeviceSynchronize());
                    }));
  for (size_t i = 0; i < n; ++i) MUST(host[n + i] != 1 + launches * host[i]);
  return best;
}

int main() {
  std::vector<float> heap(2 * n);
  float *pinned;
  MUST(hipHostMalloc(&pinned, 2 * n * sizeof(float)));
  MUST(hipHostRegister(heap.data(), 2 * n * sizeof(float), hipHostRegisterMapped));
  double registered_s = time_on(heap.data()), pinned_s = time_on(pinned);
  MUST(hipHostUnregister(heap.data()));
  std::printf("{\"case\": \"registered\", \"registered_s\": %.5f, \"pinned_s\": %.5f}\n", registered_s, pinned_s);
}
