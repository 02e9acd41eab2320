// A loop of every WMMA that stepping A0 lacks, as a compiler schedules them.
#define KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(32, 32))) void
#define DEVICE static __attribute__((device))
typedef int Ints8 __attribute__((ext_vector_type(8)));
typedef int Ints16 __attribute__((ext_vector_type(16)));
typedef float Floats8 __attribute__((ext_vector_type(8)));
typedef float Floats16 __attribute__((ext_vector_type(16)));
typedef _Float16 Halves8 __attribute__((ext_vector_type(8)));
enum { FP8, BF8, FP6, BF6, FP4 };
enum : short { PLAIN, NEGATED, ABSOLUTE };

__attribute__((device)) float weights[4] = {1, 2, 3, 5};

DEVICE __attribute__((noinline)) Floats8 called(Ints16 a, Ints16 b, Floats8 c) {
    return __builtin_amdgcn_wmma_f32_16x16x128_bf8_fp8(a, b, NEGATED, c, false, false);
}

KERNEL mixed(const Ints16 *in, Floats16 *out, int rounds) {
    int lane = __builtin_amdgcn_workitem_id_x();
    Floats16 tall = {};
    Floats8 sums = {};
    Halves8 halves = {};
    for (int round = 0; round < rounds; round++, in += 64) {
        Ints16 a = in[lane], b = in[32 + lane];
        tall = __builtin_amdgcn_wmma_f32_32x16x128_f4(a, b.lo, ABSOLUTE, tall);
        sums = __builtin_amdgcn_wmma_f32_16x16x128_f8f6f4(BF6, a, FP4, b, NEGATED, sums);
        sums = called(a, b, sums) * weights[round % 4];
        halves = __builtin_amdgcn_wmma_f16_16x16x128_fp8_fp8(a, b, PLAIN, halves, false, false);
    }
    out[lane] = tall;
    out[32 + lane].lo = sums;
    out[32 + lane].hi = __builtin_convertvector(halves, Floats8);
}

// So many sums that they lie in several banks of registers.
KERNEL tiled(const Ints16 *in, Floats16 *out, int rounds) {
    int lane = __builtin_amdgcn_workitem_id_x();
    Floats16 tall[18] = {};
    Floats8 sums[36] = {};
    for (int round = 0; round < rounds; round++, in += 64) {
        Ints16 a = in[lane], b = in[32 + lane];
#pragma unroll
        for (int tile = 0; tile < 36; tile++) {
            sums[tile] = __builtin_amdgcn_wmma_f32_16x16x128_fp8_bf8(a, b, PLAIN, sums[tile], false, false);
            if (tile % 2) tall[tile / 2] = __builtin_amdgcn_wmma_f32_32x16x128_f4(a, b.hi, PLAIN, tall[tile / 2]);
            b[tile % 16] ^= 0x01010101 * (tile % 4 + 1);
        }
    }
#pragma unroll
    for (int tile = 0; tile < 18; tile++) {
        out[64 * tile + lane] = tall[tile];
        out[64 * tile + 32 + lane].lo = sums[2 * tile];
        out[64 * tile + 32 + lane].hi = sums[2 * tile + 1];
    }
}
