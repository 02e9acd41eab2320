// The kernels of everyday.hip that OpenCL 1.2 can express: those without shuffles.

kernel void tree_sum(global const float *in, global float *out) {
  local float part[256];
  uint item = get_local_id(0);
  part[item] = in[get_global_id(0)];
  for (uint step = 128; step; step /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < step) part[item] += part[item + step];
  }
  if (item == 0) out[get_group_id(0)] = part[0];
}

kernel void stencil(global const float *in, global float *out, int n) {
  int x = get_global_id(0), y = get_global_id(1), at = y * n + x;
  if (x >= n || y >= n) return;
  bool inside = x > 0 && y > 0 && x < n - 1 && y < n - 1;
  out[at] = inside ? in[at - 1] + in[at + 1] + in[at - n] + in[at + n] - 4 * in[at] : 0;
}

kernel void histogram(global const uchar *in, global uint *bins, int n) {
  local uint counts[256];
  uint item = get_local_id(0);
  counts[item] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (size_t i = get_global_id(0); i < n; i += get_global_size(0)) atomic_add(&counts[in[i]], 1);
  barrier(CLK_LOCAL_MEM_FENCE);
  atomic_add(&bins[item], counts[item]);
}

kernel void sparse(global const int *starts, global const int *columns, global const float *values,
                   global const float *x, global float *y) {
  int row = get_global_id(0);
  float sum = 0;
  for (int at = starts[row]; at < starts[row + 1]; ++at) sum += values[at] * x[columns[at]];
  y[row] = sum;
}

kernel void bodies(global const float *x, global const float *y, global const float *z, global float *pull, int n) {
  int i = get_global_id(0);
  float sum = 0;
  for (int j = 0; j < n; ++j) {
    float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i], inverse = rsqrt(dx * dx + dy * dy + dz * dz + 1);
    sum += dx * inverse * inverse * inverse;
  }
  pull[i] = sum;
}

kernel void private_table(global const uint *in, global uint *out, int rounds) {
  uint i = get_global_id(0), table[256], at = in[i];
  for (int k = 0; k < 256; ++k) table[k] = at * (k + 1);
  for (int round = 0; round < rounds; ++round) at = table[at >> 8 & 255] += at + round;
  out[i] = at;
}
