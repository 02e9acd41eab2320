// Loads of every kind, with no fence or barrier: each wait that the compiler adds protects a register.
#define KERNEL extern "C" __attribute__((global)) void

static __attribute__((device, noinline)) float pick(const float *anywhere, unsigned index) {
  return anywhere[index] * anywhere[index + 9];
}

KERNEL gather(float *out, const float *in, const unsigned *index, const short *narrow, unsigned count) {
  static __attribute__((shared)) float table[256];
  unsigned lane = __builtin_amdgcn_workitem_id_x();
  table[lane] = in[index[lane]];
  float sum = 0;
  for (unsigned step = 0; step < count; step++)
    if (lane & step) sum += table[index[step]] * in[lane + step] + narrow[lane * step];
  out[lane] = sum + pick(count & 1 ? table : in, lane);
}
