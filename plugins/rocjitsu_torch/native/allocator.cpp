#include "allocator.h"

#include <c10/core/DeviceGuard.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include "hip.h"
#include "tape.h"

namespace rocjitsu {
namespace {

using c10::CachingAllocator::Stat;
using c10::CachingAllocator::StatArray;
using c10::CachingAllocator::StatType;
using c10::CachingDeviceAllocator::DeviceStats;

constexpr size_t kGranule = 512;             // what PyTorch's own allocator rounds to
constexpr size_t kLargestSmall = 1 << 20;    // where its statistics divide small from large
constexpr size_t kLargestRequest = 1ULL << 60;
constexpr size_t kClassesPerDoubling = 8;

// As in PyTorch's own allocator, this makes each tensor an allocation that a memory checker can see.
const bool kIsCaching = !std::getenv("PYTORCH_NO_CUDA_MEMORY_CACHING");

size_t round_up(size_t bytes, size_t step) { return (bytes + step - 1) / step * step; }

// Blocks are never split or joined. They come in a few sizes, so that a tensor which grows a
// little at each step finds the block of the step before.
size_t size_class(size_t bytes) {
    if (!kIsCaching) return bytes;
    return round_up(bytes, std::max(kGranule, std::bit_floor(bytes) / kClassesPerDoubling));
}

struct Block {
    void* address;
    size_t requested;
    c10::DeviceIndex device;
};

class Pool {
  public:
    using Acquire = hip::Status (*)(void**, size_t);
    using Release = hip::Status (*)(void*);

    Pool(Acquire acquire, Release release) : acquire_(acquire), release_(release) {}

    // Null when the memory is used up.
    void* take(size_t bytes, c10::DeviceIndex device) {
        std::lock_guard lock(mutex_);
        Block block{nullptr, bytes, device};
        if (bytes <= kLargestRequest) {
            auto& idle = idle_[{device, size_class(bytes)}];
            if (idle.empty()) {
                block.address = reserve(block);
            } else {
                block.address = idle.back();
                idle.pop_back();
            }
        }
        if (!block.address) {
            ++stats_[device].num_ooms;
            return nullptr;
        }
        live_.emplace(block.address, block);
        count_use(block, &Stat::increase);
        return block.address;
    }

    void give_back(void* address) {
        std::lock_guard lock(mutex_);
        Block block = live_.extract(address).mapped();
        idle_[{block.device, size_class(block.requested)}].push_back(address);
        count_use(block, &Stat::decrease);
        if (!kIsCaching) release_at_once(block);
    }

    void empty_cache() {
        std::lock_guard lock(mutex_);
        release_idle();
    }

    std::optional<Block> find(const void* address) {
        std::lock_guard lock(mutex_);
        auto after = live_.upper_bound(address);
        if (after == live_.begin()) return std::nullopt;
        const Block& block = std::prev(after)->second;
        bool inside = address < static_cast<const char*>(block.address) + block.requested;
        return inside ? std::optional(block) : std::nullopt;
    }

    DeviceStats stats(c10::DeviceIndex device) {
        std::lock_guard lock(mutex_);
        return stats_[device];
    }

    void reset_stats(c10::DeviceIndex device, void (Stat::*reset)()) {
        std::lock_guard lock(mutex_);
        DeviceStats& all = stats_[device];
        for (StatArray* stats : {&all.allocation, &all.active, &all.segment, &all.allocated_bytes,
                                 &all.active_bytes, &all.requested_bytes, &all.reserved_bytes}) {
            for (Stat& stat : *stats) (stat.*reset)();
        }
    }

  private:
    using Change = void (Stat::*)(size_t);

    void* reserve(const Block& block) {
        size_t size = size_class(block.requested);
        void* address = nullptr;
        hip::Status status = acquire_(&address, size);
        if (status == hip::kOutOfMemory) {
            ++stats_[block.device].num_alloc_retries;
            release_idle();
            status = acquire_(&address, size);
            hip::api().GetLastError();
        }
        if (status == hip::kOutOfMemory) return nullptr;
        hip::check(status);
        ++stats_[block.device].num_device_alloc;
        count_reservation(block.device, size, &Stat::increase);
        return address;
    }

    // It runs in destructors, so an error is left for the next call to report.
    void release_at_once(const Block& block) {
        idle_.erase({block.device, block.requested});
        release_(block.address);
        ++stats_[block.device].num_device_free;
        count_reservation(block.device, block.requested, &Stat::decrease);
    }

    void release_idle() {
        for (auto& [kind, addresses] : idle_) {
            auto [device, size] = kind;
            while (!addresses.empty()) {
                hip::check(release_(addresses.back()));
                addresses.pop_back();
                ++stats_[device].num_device_free;
                count_reservation(device, size, &Stat::decrease);
            }
        }
    }

    static void count(StatArray& stats, size_t block_bytes, Change change, size_t amount) {
        auto pool = block_bytes <= kLargestSmall ? StatType::SMALL_POOL : StatType::LARGE_POOL;
        for (StatType type : {StatType::AGGREGATE, pool}) (stats[static_cast<size_t>(type)].*change)(amount);
    }

    void count_use(const Block& block, Change change) {
        DeviceStats& stats = stats_[block.device];
        size_t bytes = round_up(block.requested, kGranule);
        count(stats.allocation, bytes, change, 1);
        count(stats.active, bytes, change, 1);
        count(stats.allocated_bytes, bytes, change, bytes);
        count(stats.active_bytes, bytes, change, bytes);
        count(stats.requested_bytes, bytes, change, block.requested);
    }

    void count_reservation(c10::DeviceIndex device, size_t size, Change change) {
        count(stats_[device].segment, size, change, 1);
        count(stats_[device].reserved_bytes, size, change, size);
    }

    Acquire acquire_;
    Release release_;
    std::mutex mutex_;
    std::map<const void*, Block> live_;
    std::map<std::pair<c10::DeviceIndex, size_t>, std::vector<void*>> idle_;
    std::map<c10::DeviceIndex, DeviceStats> stats_;
};

// Never destroyed: tensors outlive static destructors.
Pool& device_pool = *new Pool([](void** address, size_t size) { return hip::api().Malloc(address, size); },
                              [](void* address) { return hip::api().Free(address); });
Pool& pinned_pool =
    *new Pool([](void** address, size_t size) { return hip::api().HostMalloc(address, size, 0); },
              [](void* address) { return hip::api().HostFree(address); });

double mebibytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

struct DeviceAllocator final : c10::DeviceAllocator {
    static void deleter(void* address) {
        if (address) device_pool.give_back(address);
    }

    c10::DataPtr allocate(size_t bytes) override {
        auto device = static_cast<c10::DeviceIndex>(hip::current_device());
        void* address = bytes ? device_pool.take(bytes, device) : nullptr;
        if (bytes && !address) throw_out_of_memory(bytes, device);
        Recorder::note_allocation(address, bytes);
        return {address, address, deleter, c10::Device(c10::kCUDA, device)};
    }

    void throw_out_of_memory(size_t bytes, c10::DeviceIndex device) {
        auto [free, total] = getMemoryInfo(device);
        TORCH_CHECK_WITH(OutOfMemoryError, false, "HIP out of memory. Tried to allocate ", mebibytes(bytes),
                         " MiB. GPU ", int{device}, " has a total capacity of ", mebibytes(total),
                         " MiB of which ", mebibytes(free), " MiB is free. rocjitsu-run --vram sets it.");
    }

    void copy_data(void* target, const void* source, size_t bytes) const override {
        Recorder::spoil();
        hip::check(hip::api().Memcpy(target, source, bytes, hip::kMemcpyDefault));
    }

    std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex device) override {
        c10::DeviceGuard guard(c10::Device(c10::kCUDA, device));
        size_t free = 0, total = 0;
        hip::check(hip::api().MemGetInfo(&free, &total));
        return {free, total};
    }

    c10::DeleterFnPtr raw_deleter() const override { return deleter; }
    bool initialized() override { return true; }
    void emptyCache(c10::MempoolId_t) override { device_pool.empty_cache(); }
    void recordStream(const c10::DataPtr&, c10::Stream) override {}
    DeviceStats getDeviceStats(c10::DeviceIndex device) override { return device_pool.stats(device); }

    void resetAccumulatedStats(c10::DeviceIndex device) override {
        device_pool.reset_stats(device, &Stat::reset_accumulated);
    }

    void resetPeakStats(c10::DeviceIndex device) override {
        device_pool.reset_stats(device, &Stat::reset_peak);
    }
};

struct PinnedAllocator final : c10::Allocator {
    static void deleter(void* address) {
        if (address) pinned_pool.give_back(address);
    }

    c10::DataPtr allocate(size_t bytes) override {
        void* address = bytes ? pinned_pool.take(bytes, 0) : nullptr;
        TORCH_CHECK_WITH(OutOfMemoryError, address || !bytes, "cannot pin ", mebibytes(bytes), " MiB");
        return {address, address, deleter, c10::Device(c10::kCPU)};
    }

    void copy_data(void* target, const void* source, size_t bytes) const override {
        std::memcpy(target, source, bytes);
    }
};

}  // namespace

c10::DeviceAllocator& device_allocator() {
    static auto& allocator = *new DeviceAllocator;
    return allocator;
}

c10::Allocator& pinned_allocator() {
    static auto& allocator = *new PinnedAllocator;
    return allocator;
}

bool is_pinned(const void* address) { return pinned_pool.find(address).has_value(); }

c10::Device device_of(const void* address) {
    std::optional<Block> block = device_pool.find(address);
    return {c10::kCUDA, block ? block->device : static_cast<c10::DeviceIndex>(hip::current_device())};
}

}  // namespace rocjitsu
