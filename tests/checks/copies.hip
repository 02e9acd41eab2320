// Copies of unwritten bytes, and accesses that compilers widen. A comment names the kind on each line that is
// to blame, unless the program has an argument, which repairs them all.
#include <hip/hip_runtime.h>

#include <vector>

#define KERNEL template <typename T> __global__ void
#define thread threadIdx.x

template <int alignment> struct alignas(alignment) Padded {
    char tag;
    double value;
    int count;
};

KERNEL make(T *out) { out[thread].tag = 1, out[thread].value = 2, out[thread].count = 3; }

KERNEL make_in_private(T *out, int count) {
    T own[40];
    for (int i = 0; i < count; i++)
        own[i].tag = i, own[i].value = 2, own[i].count = 3;
    out[thread] = own[thread % count];
}

KERNEL reverse(T *out, const T *in) { out[blockDim.x - 1 - thread] = in[thread]; }
KERNEL copy_first(T *__restrict__ out, const T *__restrict__ in) { out[thread] = in[0]; }

KERNEL copy_by_words(T *out, const T *in, int count) {
    for (int i = thread; i < count; i += blockDim.x)
        out[i] = in[i];
}

KERNEL reverse_through_the_lds(T *out, const T *in) {
    __shared__ T tile[64];
    tile[thread] = in[thread];
    __syncthreads();
    out[thread] = tile[63 - thread];
}

KERNEL use_padding(T *out, const T *in, int index) {
    out[0] = in[index] + 2;  // uninitialized
}

KERNEL use_a_copy(T *out, const T *in) {
    out[thread] = in[thread] * 2;  // uninitialized
}

KERNEL double_the_last(T *out, const T *in) {
    out[thread] = in[thread] * 2;  // uninitialized
}

KERNEL count_alone(T *count) {
    ++*count;  // uninitialized
}

KERNEL mask_the_last(T *out, const T *in, T zero) {
    out[thread] = in[thread] * zero;  // uninitialized
}

KERNEL copy_for_a_small_download(T *out, const T *in) {
    out[thread] = in[thread];  // uninitialized
}

KERNEL copy_for_a_large_download(T *out, const T *in) {
    out[thread] = in[thread];  // uninitialized
}

KERNEL copy_from_a_pool(T *out, const T *in) {
    out[thread] = in[thread];  // uninitialized
}

KERNEL add_to_a_half(T *cell) { __hip_atomic_fetch_add(cell, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); }
KERNEL set_in_a_byte(T *cell) { __hip_atomic_fetch_or(cell, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); }
KERNEL clear_in_a_byte(T *cell) { __hip_atomic_fetch_and(cell, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); }

KERNEL add_past_the_end(T *cell) {
    __hip_atomic_fetch_add(cell, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);  // out-of-bounds
}

KERNEL add_to_an_unwritten_byte(T *cell) {
    __hip_atomic_fetch_or(cell, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);  // uninitialized
}

KERNEL load_a_dword(T *out, const T *in, T mask) {
    out[thread] = in[thread] & mask;  // out-of-bounds
}

template <typename T> static T *fresh(size_t count, size_t written_bytes = 0) {
    T *values;
    if (hipMalloc(&values, count * sizeof(T)) || hipMemset(values, 0, written_bytes))
        abort();
    return values;
}

template <typename T> static void download(const T *values, size_t count) {
    if (hipMemcpy(std::vector<T>(count).data(), values, count * sizeof(T), hipMemcpyDeviceToHost))
        abort();
}

// Each way of copying structs, also to the host. Gives the last copy.
template <typename T> static T *copy_padding() {
    T *first = fresh<T>(64), *second = fresh<T>(64), *pinned;
    if (hipHostMalloc(&pinned, 64 * sizeof(T)))
        abort();
    make<<<1, 64>>>(first);
    for (T *out : {pinned, second}) {
        make_in_private<<<1, 64>>>(out, 7);
        download(out, 64);
        reverse<<<1, 64>>>(out, first);
        download(out, 64);
        copy_first<<<1, 64>>>(out, first + 63);
        download(out, 64);
        copy_by_words<<<1, 64>>>((int *)out, (int *)first, 16 * sizeof(T));
        download(out, 64);
        reverse_through_the_lds<<<1, 64>>>(out, first);
        download(out, 64);
    }
    return second;
}

int main(int count, char **) {
    bool repaired = count > 1;
    auto wrong_or = [=](int wrong, int right) { return repaired ? right : wrong; };
    float *out = fresh<float>(64);

    copy_padding<Padded<64>>();
    use_padding<<<1, 1>>>((int *)out, (int *)copy_padding<Padded<8>>(), wrong_or(5, 4));

    float *copy = fresh<float>(64, 256);
    reverse<<<1, 64>>>(copy, fresh<float>(64, wrong_or(0, 256)));
    use_a_copy<<<1, 64>>>(out, copy);
    double_the_last<<<1, 63>>>(out, fresh<float>(63, wrong_or(248, 252)));
    count_alone<<<1, 1>>>(fresh<int>(1, wrong_or(0, 4)));
    mask_the_last<<<1, 63>>>(out, fresh<float>(63, wrong_or(248, 252)), 0.0f);

    copy_for_a_small_download<<<1, 64>>>(copy, fresh<float>(64, 128));
    download(copy, wrong_or(64, 32));
    float *large = fresh<float>(1 << 20);
    copy_for_a_large_download<<<1, 64>>>(large, fresh<float>(64, wrong_or(128, 256)));
    download(large, 1 << 20);

    float *pooled;
    if (hipMallocAsync(&pooled, 256, nullptr) || hipMemsetAsync(pooled, 1, 256) || hipFreeAsync(pooled, nullptr) ||
        hipMallocAsync(&pooled, 256, nullptr) || hipMemsetAsync(pooled, 1, wrong_or(0, 256)))
        abort();
    copy_from_a_pool<<<1, 64>>>(out, pooled);
    download(out, 64);

    // The rest of the dword is past the end, or unwritten.
    for (int length : {3, 4}) {
        add_to_a_half<<<2, 64>>>(fresh<_Float16>(length, 6) + 2);
        set_in_a_byte<<<1, 64>>>(fresh<char>(length, 3) + 2);
        clear_in_a_byte<<<1, 64>>>(fresh<char>(length, 3) + 2);
    }
    add_past_the_end<<<1, 1>>>(fresh<_Float16>(3, 6) + wrong_or(3, 2));
    add_past_the_end<<<1, 1>>>((int *)fresh<char>(6, 6) + wrong_or(1, 0));
    add_to_an_unwritten_byte<<<1, 1>>>(fresh<char>(4, 3) + wrong_or(3, 2));
    load_a_dword<<<1, 1>>>((int *)out, (int *)fresh<char>(2, 2), wrong_or(0xFF'FFFF, 0xFFFF));
    return hipDeviceSynchronize();
}
