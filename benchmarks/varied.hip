// More kinds of kernel than everyday.hip has, so that the engine is not tuned to those alone.
//
//   hipcc -O3 -Xarch_host -march=native -Xarch_host -ffast-math --offload-arch=gfx942 varied.hip -o varied
//   rocjitsu-run --threads 1 ./varied [CASE]
#include "yardstick.h"

#include <numeric>

__global__ void transpose_kernel(const float *in, float *out, int n) {
  __shared__ float tile[32][33];
  int x = blockIdx.x * 32, y = blockIdx.y * 32;
  for (int row = threadIdx.y; row < 32; row += 8) tile[row][threadIdx.x] = in[(y + row) * n + x + threadIdx.x];
  __syncthreads();
  for (int row = threadIdx.y; row < 32; row += 8) out[(x + row) * n + y + threadIdx.x] = tile[threadIdx.x][row];
}

bool transpose() {
  constexpr int n = 2400;
  Buffer<float> in(n * n), out(n * n);
  in.randomize();
  auto native = [&] {
    for (int y = 0; y < n; y += 32)
      for (int x = 0; x < n; x += 32)
        for (int i = x; i < x + 32; ++i)
          for (int j = y; j < y + 32; ++j) out.host[i * n + j] = in.host[j * n + i];
  };
  auto launch = [&] { transpose_kernel<<<dim3(n / 32, n / 32), dim3(32, 8)>>>(in.device, out.device, n); };
  return compare("transpose", launch, native, out, 0);
}

__global__ void scan_kernel(const int *in, int *out) {
  __shared__ int totals[8];
  int at = blockIdx.x * 256 + threadIdx.x, lane = threadIdx.x % warpSize, wave = threadIdx.x / warpSize, sum = in[at];
  for (int step = 1; step < warpSize; step *= 2) {
    int below = __shfl_up(sum, step);
    if (lane >= step) sum += below;
  }
  if (lane == warpSize - 1) totals[wave] = sum;
  __syncthreads();
  for (int earlier = 0; earlier < wave; ++earlier) sum += totals[earlier];
  out[at] = sum;
}

bool scan() {
  constexpr int n = 1 << 23;
  Buffer<int> in(n), out(n);
  in.fill([](size_t) { return random_below(100); });
  auto native = [&] {
    for (int first = 0; first < n; first += 256)
      std::partial_sum(&in.host[first], &in.host[first] + 256, &out.host[first]);
  };
  return compare("scan", [&] { scan_kernel<<<n / 256, 256>>>(in.device, out.device); }, native, out, 0);
}

// Fixed point, so that the host counts the same steps whatever it fuses.
__host__ __device__ int escape_time(int x, int y) {
  int re = 0, im = 0, steps = 0;
  for (; steps < 200 && re * re + im * im < 4 << 24; ++steps) {
    int next = ((re * re - im * im) >> 12) + x * 12 - 8192;
    im = (re * im >> 11) + y * 12 - 6144, re = next;
  }
  return steps;
}

__global__ void fractal_kernel(int *out, int n) {
  int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
  out[y * n + x] = escape_time(x, y);
}

bool fractal() {
  constexpr int n = 1024;
  Buffer<int> out(n * n);
  auto native = [&] {
    for (int at = 0; at < n * n; ++at) out.host[at] = escape_time(at % n, at / n);
  };
  return compare("fractal", [&] { fractal_kernel<<<dim3(n / 16, n / 16), dim3(16, 16)>>>(out.device, n); }, native, out, 0);
}

__global__ void blur_kernel(const float *in, const float *weights, float *out, int n) {
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
  float sum = 0;
  for (int dy = -2; dy <= 2; ++dy)
    for (int dx = -2; dx <= 2; ++dx)
      sum += weights[dy * 5 + dx + 12] * in[min(max(y + dy, 0), n - 1) * n + min(max(x + dx, 0), n - 1)];
  out[y * n + x] = sum;
}

bool blur() {
  constexpr int n = 1536;
  Buffer<float> in(n * n), weights(25), out(n * n);
  in.randomize(), weights.randomize();
  auto native = [&] {
    const float *__restrict a = in.host.data(), *__restrict w = weights.host.data();
    for (int y = 0; y < n; ++y)
      for (int x = 0; x < n; ++x) {
        float sum = 0;
        for (int dy = -2; dy <= 2; ++dy)
          for (int dx = -2; dx <= 2; ++dx)
            sum += w[dy * 5 + dx + 12] * a[std::clamp(y + dy, 0, n - 1) * n + std::clamp(x + dx, 0, n - 1)];
        out.host[y * n + x] = sum;
      }
  };
  auto launch = [&] { blur_kernel<<<dim3(n / 32, n / 8), dim3(32, 8)>>>(in.device, weights.device, out.device, n); };
  return compare("blur", launch, native, out, 0);
}

__global__ void bitonic_kernel(const unsigned *in, unsigned *out) {
  __shared__ unsigned keys[256];
  unsigned own = threadIdx.x;
  keys[own] = in[blockIdx.x * 256 + own];
  for (unsigned size = 2; size <= 256; size *= 2)
    for (unsigned step = size / 2; step; step /= 2) {
      __syncthreads();
      unsigned other = own ^ step;
      if (other > own && (keys[own] > keys[other]) == !(own & size)) {
        unsigned key = keys[own];
        keys[own] = keys[other], keys[other] = key;
      }
    }
  __syncthreads();
  out[blockIdx.x * 256 + own] = keys[own];
}

bool bitonic() {
  constexpr int n = 1 << 20;
  Buffer<unsigned> in(n), out(n);
  in.fill([](size_t) { return random_below(~0u); });
  auto native = [&] {
    out.host = in.host;
    for (int first = 0; first < n; first += 256) std::sort(&out.host[first], &out.host[first] + 256);
  };
  return compare("bitonic", [&] { bitonic_kernel<<<n / 256, 256>>>(in.device, out.device); }, native, out, 0);
}

__global__ void embedding_kernel(const float4 *table, const int *tokens, float4 *out, int width) {
  for (int i = threadIdx.x; i < width; i += blockDim.x)
    out[blockIdx.x * width + i] = table[tokens[blockIdx.x] * width + i] * 0.5f;
}

bool embedding() {
  constexpr int words = 8192, count = 16384, width = 768;
  Buffer<float> table(words * width), out(count * width);
  Buffer<int> tokens(count);
  table.randomize(), tokens.fill([](size_t) { return random_below(words); });
  auto native = [&] {
    for (int row = 0; row < count; ++row) {
      const float *word = &table.host[tokens.host[row] * width];
      for (int i = 0; i < width; ++i) out.host[row * width + i] = word[i] * 0.5f;
    }
  };
  auto launch = [&] {
    embedding_kernel<<<count, 128>>>((float4 *)table.device, tokens.device, (float4 *)out.device, width / 4);
  };
  return compare("embedding", launch, native, out, 0);
}

__global__ void dot_kernel(const double *a, const double *b, double *out, size_t n) {
  double sum = 0;
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) sum += a[i] * b[i];
  for (int step = warpSize / 2; step; step /= 2) sum += __shfl_down(sum, step);
  if (threadIdx.x % warpSize == 0) atomicAdd(out, sum);
}

bool dot() {
  constexpr size_t n = 1 << 23;
  Buffer<double> a(n), b(n), out(1);
  a.randomize(), b.randomize();
  auto launch = [&] {
    MUST(hipMemsetAsync(out.device, 0, out.bytes()));
    dot_kernel<<<1024, 256>>>(a.device, b.device, out.device, n);
  };
  auto native = [&] { out.host[0] = std::inner_product(a.host.begin(), a.host.end(), b.host.begin(), 0.0); };
  return compare("dot", launch, native, out, 0);
}

__host__ __device__ float call_price(float spot, float years) {
  float spread = 0.3f * sqrtf(years), high = (logf(spot) + 0.065f * years) / spread;
  return spot * erfcf(-high * 0.70710678f) / 2 - expf(-0.02f * years) * erfcf((spread - high) * 0.70710678f) / 2;
}

__global__ void options_kernel(const float *spots, const float *years, float *prices, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) prices[i] = call_price(spots[i] + 1.5f, years[i] + 1.5f);
}

bool options() {
  constexpr int n = 2'000'000;
  Buffer<float> spots(n), years(n), prices(n);
  spots.randomize(), years.randomize();
  auto native = [&] {
    for (int i = 0; i < n; ++i) prices.host[i] = call_price(spots.host[i] + 1.5f, years.host[i] + 1.5f);
  };
  auto launch = [&] { options_kernel<<<(n + 255) / 256, 256>>>(spots.device, years.device, prices.device, n); };
  return compare("options", launch, native, prices, 1e-4);
}

__global__ void naive_product_kernel(const float *a, const float *b, float *c, int n) {
  int column = blockIdx.x * 16 + threadIdx.x, row = blockIdx.y * 16 + threadIdx.y;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
  c[row * n + column] = sum;
}

bool naive_product() {
  constexpr int n = 496;
  Buffer<float> a(n * n), b(n * n), c(n * n);
  a.randomize(), b.randomize();
  auto native = [&] {
    std::fill(c.host.begin(), c.host.end(), 0);
    for (int row = 0; row < n; ++row)
      for (int k = 0; k < n; ++k)
        for (int column = 0; column < n; ++column) c.host[row * n + column] += a.host[row * n + k] * b.host[k * n + column];
  };
  auto launch = [&] { naive_product_kernel<<<dim3(n / 16, n / 16), dim3(16, 16)>>>(a.device, b.device, c.device, n); };
  return compare("naive_product", launch, native, c, 0);
}

__global__ void gray_kernel(const uchar3 *in, unsigned char *out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = (77 * in[i].x + 150 * in[i].y + 29 * in[i].z) >> 8;
}

bool gray() {
  constexpr int n = 12'000'000;
  Buffer<unsigned char> in(3 * n), out(n);
  in.fill([](size_t) { return random_below(256); });
  auto native = [&] {
    const unsigned char *__restrict rgb = in.host.data();
    unsigned char *__restrict y = out.host.data();
    for (int i = 0; i < n; ++i) y[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
  };
  return compare("gray", [&] { gray_kernel<<<(n + 255) / 256, 256>>>((uchar3 *)in.device, out.device, n); }, native, out, 0);
}

__host__ __device__ __attribute__((noinline)) int rank_of(const int *sorted, int count, int key) {
  int low = 0;
  while (low < count) {
    int middle = (low + count) / 2;
    if (sorted[middle] < key) low = middle + 1;
    else count = middle;
  }
  return low;
}

__global__ void search_kernel(const int *sorted, int count, const int *keys, int *ranks) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  ranks[i] = rank_of(sorted, count, keys[i]);
}

bool search() {
  constexpr int count = 50'000, n = 1 << 20;
  Buffer<int> sorted(count), keys(n), ranks(n);
  sorted.fill([](size_t i) { return 3 * i; }), keys.fill([](size_t) { return random_below(3 * count); });
  auto native = [&] {
    for (int i = 0; i < n; ++i) ranks.host[i] = rank_of(sorted.host.data(), count, keys.host[i]);
  };
  auto launch = [&] { search_kernel<<<n / 256, 256>>>(sorted.device, count, keys.device, ranks.device); };
  return compare("search", launch, native, ranks, 0);
}

struct Particle {
  float position[3], velocity[3], mass;
};

__global__ void particles_kernel(const Particle *in, float *energies) {
  Particle each = in[blockIdx.x * blockDim.x + threadIdx.x];
  float squares = 0;
  for (float speed : each.velocity) squares += speed * speed;
  energies[blockIdx.x * blockDim.x + threadIdx.x] = each.mass * (squares / 2 + 8 * each.position[2]);
}

bool particles() {
  constexpr int n = 1 << 22;
  Buffer<float> in(7 * n), energies(n);
  in.randomize();
  auto native = [&] {
    for (int i = 0; i < n; ++i) {
      const float *p = &in.host[7 * i];
      energies.host[i] = p[6] * ((p[3] * p[3] + p[4] * p[4] + p[5] * p[5]) / 2 + 8 * p[2]);
    }
  };
  auto launch = [&] { particles_kernel<<<n / 256, 256>>>((Particle *)in.device, energies.device); };
  return compare("particles", launch, native, energies, 1e-5);
}

int main(int argc, char **argv) {
  return run_cases(argc, argv,
                   {{"transpose", transpose}, {"scan", scan}, {"fractal", fractal}, {"blur", blur}, {"bitonic", bitonic},
                    {"embedding", embedding}, {"dot", dot}, {"options", options}, {"naive_product", naive_product},
                    {"gray", gray}, {"search", search}, {"particles", particles}});
}
