// Registered memory moves into the emulator's memory file where it can. No program may be able to tell.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <thread>

#include "cases.h"

constexpr size_t PAGE = 4096, ITEMS = MIB / sizeof(int);

// Whether this system has the userfaultfd that moving needs.
static bool can_move() {
    int descriptor = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
    uffdio_api handshake = {UFFD_API, UFFD_FEATURE_WP_HUGETLBFS_SHMEM};
    return descriptor >= 0 && ioctl(descriptor, UFFDIO_API, &handshake) == 0 && close(descriptor) == 0;
}

static std::string mapping_of(const void *address) {
    std::ifstream maps("/proc/self/maps");
    uintptr_t start, end;
    for (std::string line; std::getline(maps, line);)
        if (sscanf(line.c_str(), "%lx-%lx", &start, &end) == 2 && (uintptr_t)address - start < end - start)
            return line;
    return "";
}

static bool has_moved(const void *address) {
    return mapping_of(address).find("memfd:rocjitsu") != std::string::npos;
}

static int *mapped(size_t size, int flags = MAP_PRIVATE | MAP_ANONYMOUS, int file = -1) {
    return (int *)mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, file, 0);
}

static int *registered_ramp(int *values, bool moves = can_move()) {
    std::iota(values, values + ITEMS, 0);
    OK(hipHostRegister(values, MIB, hipHostRegisterMapped));
    CHECK(has_moved(values + ITEMS / 2) == moves);
    return values;
}

static void transform(int *values, int factor, int addend) {
    multiply_add<<<ITEMS / 256, 256>>>(values, factor, addend);
    OK(hipDeviceSynchronize());
}

static void check(const int *values, int factor, int addend, size_t first = 0) {
    for (size_t i = first; i < ITEMS; i++)
        CHECK(values[i] == int(i) * factor + addend);
}

// Kernels and the host take turns, through both of the memory's addresses.
static void use_and_unregister(int *values) {
    int *on_device;
    OK(hipHostGetDevicePointer((void **)&on_device, values, 0));
    transform(on_device, 2, 1);
    for (size_t i = 0; i < ITEMS; i++)
        values[i] += 1;
    transform(values, 3, 0);
    check(values, 6, 6);
    OK(hipHostUnregister(values));
    CHECK(!has_moved(values + ITEMS / 2));
    check(values, 6, 6);
}

CASE(unaligned_ends_stay) {
    int *values = registered_ramp(mapped(2 * MIB) + 3);
    CHECK(!has_moved(values) && !has_moved(values + ITEMS - 1));
    use_and_unregister(values);
}

CASE(static_and_heap_and_a_threads_stack) {
    static int in_bss[ITEMS];
    use_and_unregister(registered_ramp(in_bss));
    use_and_unregister(registered_ramp(std::vector<int>(ITEMS).data()));
    std::thread([] {
        int on_stack[ITEMS];
        use_and_unregister(registered_ramp(on_stack));
    }).join();
}

CASE(main_stack_stays) {
    int on_stack[ITEMS];
    use_and_unregister(registered_ramp(on_stack, false));
}

CASE(mapped_files_stay) {
    int file = memfd_create("other", 0);
    CHECK(ftruncate(file, MIB) == 0);
    use_and_unregister(registered_ramp(mapped(MIB, MAP_SHARED, file), false));
    use_and_unregister(registered_ramp(mapped(MIB, MAP_PRIVATE, file), false));
    check(mapped(MIB, MAP_SHARED, file), 6, 6);
}

CASE(stays_where_userfaultfd_is_forbidden) {
    sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    sock_fprog filter = {std::size(rules), rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    use_and_unregister(registered_ramp(mapped(MIB), false));
}

CASE(neighbours_share_a_page) {
    int *first = registered_ramp(mapped(3 * MIB) + 5), *second = registered_ramp(first + ITEMS);
    use_and_unregister(first);
    use_and_unregister(second);
}

CASE(no_write_of_another_thread_is_lost) {
    int *values = mapped(MIB), rounds = 0;
    std::atomic<bool> is_done = false;
    std::thread writer([&] {
        for (; !is_done; rounds++)
            for (size_t i = 0; i < ITEMS; i += PAGE / sizeof(int))
                ++((volatile int *)values)[i];
    });
    for (int round = 0; round < 30; round++) {
        OK(hipHostRegister(values, MIB, 0));
        OK(hipHostUnregister(values));
    }
    is_done = true;
    writer.join();
    for (size_t i = 0; i < ITEMS; i += PAGE / sizeof(int))
        CHECK(values[i] == rounds);
}

CASE(a_child_gets_a_copy) {
    int *values = registered_ramp(mapped(MIB)), signal[2];
    CHECK(pipe(signal) == 0);
    pid_t child = in_child([&] {
        char byte;
        CHECK(read(signal[0], &byte, 1) == 1);
        check(values, 1, 0);
        memset(values, 0, MIB);
        _exit(0);
    });
    transform(values, 2, 1);
    CHECK(write(signal[1], "", 1) == 1 && succeeded(child));
    check(values, 2, 1);
    CHECK(has_moved(values) == can_move());
}

CASE(untouched_pages_cost_nothing) {
    constexpr size_t size = 256 * MIB;
    int *values = mapped(size);
    madvise(values, size, MADV_NOHUGEPAGE);
    OK(hipHostRegister(values, size, 0));
    transform(values, 1, 7);
    CHECK(succeeded(in_child([] { _exit(0); })));
    OK(hipHostUnregister(values));
    check(values, 0, 7);
    std::vector<unsigned char> is_resident(size / PAGE);
    CHECK(mincore(values, size, is_resident.data()) == 0);
    CHECK(std::accumulate(is_resident.begin(), is_resident.end(), size_t(0)) <= MIB / PAGE + 1);
}

CASE(discarded_pages_read_as_zero) {
    int *values = registered_ramp(mapped(MIB));
    CHECK(madvise(values, PAGE, MADV_DONTNEED) == 0);
    transform(values, 2, 1);
    CHECK(values[5] == 1);
    check(values, 2, 1, PAGE / sizeof(int));
}

CASE(kernels_see_pages_that_replace_the_registered_ones) {
    int *values = registered_ramp(mapped(MIB));
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    CHECK(mmap(values, PAGE, PROT_READ | PROT_WRITE, flags, -1, 0) == values);
    transform(values, 2, 1);
    CHECK(values[5] == 1);
    check(values, 2, 1, PAGE / sizeof(int));
}

__global__ void count_until_stopped(volatile int *shared) {
    int rounds = 0;
    while (!shared[1]) shared[0] = shared[0] + 1, rounds++;
    shared[2] = rounds;
}

CASE(a_running_kernel_follows_pages_that_move_back) {
    int *values = registered_ramp(mapped(MIB)), *device;
    OK(hipHostGetDevicePointer((void **)&device, values, 0));
    volatile int *shared = values;
    shared[0] = shared[1] = 0;
    count_until_stopped<<<1, 1>>>(device);
    while (!shared[0]) (void)hipStreamQuery(nullptr);
    CHECK(madvise((char *)values + MIB - PAGE, PAGE, MADV_DONTNEED) == 0);
    while (has_moved(values)) usleep(1000);
    shared[1] = 1;
    OK(hipDeviceSynchronize());
    CHECK(shared[0] == shared[2]);
}

CASE(freed_before_it_is_unregistered) {
    int *values = registered_ramp((int *)malloc(MIB));
    uintptr_t address = (uintptr_t)values;
    values = (int *)realloc(values, 64 * MIB);
    check(values, 1, 0);
    OK(hipHostUnregister((void *)address));
    check(values, 1, 0);
}

CASE(a_mapping_can_grow_meanwhile_and_afterwards) {
    for (bool is_unregistered : {false, true}) {
        int *pages = mapped(3 * MIB), *values = registered_ramp(pages + ITEMS);
        if (is_unregistered)
            OK(hipHostUnregister(values));
        int *grown = (int *)mremap(pages, 3 * MIB, 64 * MIB, MREMAP_MAYMOVE);
        CHECK(grown != MAP_FAILED);
        check(grown + ITEMS, 1, 0);
        if (!is_unregistered)
            OK(hipHostUnregister(values));
    }
}

CASE(advice_keeps_the_content) {
    int *values = registered_ramp(mapped(MIB));
    (void)hipMemAdvise(values, MIB, hipMemAdviseSetAccessedBy, 0);
    (void)hipGetLastError();
    transform(values, 2, 1);
    check(values, 2, 1);
}

CASE(more_ranges_than_can_move) {
    constexpr size_t count = 300, size = 4 * PAGE;
    char *pages = (char *)mapped(count * size);
    for (size_t index = 0; index < count; index++) {
        int *values = (int *)(pages + index * size);
        std::iota(values, values + COUNT, 0);
        OK(hipHostRegister(values, size, 0));
        launch(values, 2, index);
    }
    OK(hipDeviceSynchronize());
    CHECK(has_moved(pages) == can_move() && !has_moved(pages + (count - 1) * size));
    for (size_t index = 0; index < count; index++) {
        OK(hipHostUnregister(pages + index * size));
        check_host_ramp((int *)(pages + index * size), 2, index);
    }
}
