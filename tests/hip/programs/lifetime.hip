// What a run costs the machine, and how it ends. The parent process is the emulator.
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include <climits>
#include <filesystem>
#include <fstream>
#include <thread>

#include "cases.h"

static std::filesystem::path emulator() { return "/proc/" + std::to_string(getppid()); }

static long status_field(const std::filesystem::path &task, const std::string &name) {
    std::ifstream status(task / "status");
    std::string word;
    while (status >> word && word != name + ":") {
    }
    long value;
    CHECK(status >> value);
    return value;
}

static long descriptors_of(const std::filesystem::path &process) {
    std::filesystem::directory_iterator entries(process / "fd");
    return std::distance(begin(entries), end(entries));
}

// The emulator opens a file for a moment whenever VRAM is freed, which the runtime may still be doing.
// A leaked descriptor is there at every look.
static long lasting_descriptors() {
    long fewest = LONG_MAX;
    for (int look = 0; look < 30; look++) {
        fewest = std::min(fewest, descriptors_of(emulator()) + descriptors_of("/proc/self"));
        usleep(10000);
    }
    return fewest;
}

static size_t shared_bytes() {
    static int memory_file = open("/dev/kfd", O_RDWR);
    struct stat status;
    CHECK(fstat(memory_file, &status) == 0);
    return status.st_blocks * 512;
}

static void churn(hipStream_t stream, int rounds) {
    for (int round = 0; round < rounds; round++) {
        int *values;
        OK(hipMalloc(&values, (round % 4 + 1) * MIB));
        upload_ramp(values);
        for (int i = 0; i < 20; i++)
            multiply_add<<<1, 1, 0, stream>>>(values, 1, 1);
        int first;
        OK(hipMemcpyWithStream(&first, values, sizeof first, hipMemcpyDeviceToHost, stream));
        CHECK(first == 20);
        OK(hipFree(values));
    }
}

CASE(soak) {
    hipStream_t streams[8];
    for (hipStream_t &stream : streams)
        OK(hipStreamCreate(&stream));
    auto churn_in_threads = [&](int rounds) {
        std::vector<std::thread> threads;
        for (hipStream_t stream : streams)
            threads.emplace_back(churn, stream, rounds);
        for (auto &thread : threads)
            thread.join();
    };
    constexpr int LAPS = 5;
    int rounds = atoi(getenv("ALLOCATIONS")) / std::size(streams) / LAPS;
    churn_in_threads(5);
    size_t shared = shared_bytes();
    long descriptors = lasting_descriptors();
    int laps_that_grew = 0;
    for (int lap = 0; lap < LAPS; lap++) {
        long kib = status_field(emulator(), "RssAnon");
        churn_in_threads(rounds);
        laps_that_grew += status_field(emulator(), "RssAnon") > kib + 128;
    }
    CHECK(laps_that_grew <= 2); // a leak shows in every lap; compiling a kernel that has become hot does not
    CHECK(shared_bytes() < shared + 16 * MIB);
    CHECK(lasting_descriptors() == descriptors);
}

CASE(vram_costs_memory_only_while_in_use) {
    check_that_the_gpu_works();
    size_t before = shared_bytes();
    char *huge;
    OK(hipMalloc(&huge, 100 * 1024 * MIB));
    CHECK(shared_bytes() < before + 8 * MIB);
    OK(hipMemset(huge + 50 * 1024 * MIB, 1, 64 * MIB));
    OK(hipDeviceSynchronize());
    CHECK(shared_bytes() >= before + 64 * MIB);
    OK(hipFree(huge));
    CHECK(shared_bytes() < before + 8 * MIB);
}

CASE(managed_memory_is_shared_until_freed) {
    check_that_the_gpu_works();
    size_t before = shared_bytes();
    char *managed;
    OK(hipMallocManaged(&managed, 64 * MIB));
    std::fill_n(managed, 64 * MIB, 1);
    CHECK(shared_bytes() >= before + 64 * MIB);
    OK(hipFree(managed));
    CHECK(shared_bytes() < before + 8 * MIB);
}

CASE(killed_process_gives_its_vram_back) {
    CHECK(!succeeded(in_child([] {
        void *most;
        OK(hipMalloc(&most, 150 * 1024 * MIB));
        launch(device_ramp(), 1, 1);
        raise(SIGKILL);
    })));
    // Like the real driver, the emulator clears up a moment after the process has gone.
    for (void *most; hipMalloc(&most, 150 * 1024 * MIB) != hipSuccess;)
        usleep(10000);
}

CASE(idle_emulator_seldom_wakes) {
    auto sleeps = [] {
        long total = 0;
        for (auto &task : std::filesystem::directory_iterator(emulator() / "task"))
            total += status_field(task, "voluntary_ctxt_switches");
        return total;
    };
    check_that_the_gpu_works();
    usleep(300000);
    long before = sleeps();
    auto start = std::chrono::steady_clock::now();
    sleep(1);
    long woken = sleeps() - before;
    std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    CHECK(woken > 0 && woken < 100 * seconds.count());
}

CASE(hold_vram_during_a_command) {
    void *held;
    OK(hipSetDevice(1));
    OK(hipMalloc(&held, 1024 * MIB));
    CHECK(system(getenv("COMMAND")) == 0);
}

CASE(work_for_ever) {
    check_that_the_gpu_works();
    puts(getenv("_ROCJITSU_RUN_FOLDER"));
    fflush(stdout);
    churn(nullptr, INT_MAX);
}
