#include "device.h"

#include <ATen/EmptyTensor.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

#include <atomic>
#include <cstring>
#include <map>

#include "allocator.h"
#include "hip.h"
#include "tape.h"

namespace rocjitsu {
namespace {

using c10::Device;
using c10::DeviceIndex;
using c10::Stream;

DeviceIndex device_count() noexcept try {
    int count = 0;
    return hip::api().GetDeviceCount(&count) == hip::kSuccess ? static_cast<DeviceIndex>(count) : 0;
} catch (const c10::Error& error) {
    TORCH_WARN_ONCE(error.what_without_backtrace());
    return 0;
}

DeviceIndex index_or_current(DeviceIndex index) {
    return index < 0 ? static_cast<DeviceIndex>(hip::current_device()) : index;
}

Device gpu(DeviceIndex index = -1) { return {c10::kCUDA, index_or_current(index)}; }

void synchronize(DeviceIndex index) {
    c10::DeviceGuard guard(gpu(index));
    hip::check(hip::api().DeviceSynchronize());
}

struct Guard final : c10::impl::DeviceGuardImplInterface {
    static c10::StreamId& current_stream(DeviceIndex index) {
        thread_local std::map<DeviceIndex, c10::StreamId> streams;
        return streams[index_or_current(index)];
    }

    c10::DeviceType type() const override { return c10::kCUDA; }
    DeviceIndex deviceCount() const noexcept override { return device_count(); }
    Device getDevice() const override { return gpu(); }
    void setDevice(Device device) const override { hip::check(hip::api().SetDevice(device.index())); }
    void uncheckedSetDevice(Device device) const noexcept override { hip::api().SetDevice(device.index()); }
    void synchronizeDevice(DeviceIndex index) const override { synchronize(index); }

    Device exchangeDevice(Device device) const override {
        Device previous = gpu();
        if (device != previous) setDevice(device);
        return previous;
    }

    Stream getStream(Device device) const override {
        return Stream(Stream::UNSAFE, gpu(device.index()), current_stream(device.index()));
    }

    Stream getDefaultStream(Device device) const override {
        return Stream(Stream::DEFAULT, gpu(device.index()));
    }

    Stream getNewStream(Device device, int) const override {
        static std::atomic<c10::StreamId> last_id;
        return Stream(Stream::UNSAFE, gpu(device.index()), ++last_id);
    }

    Stream exchangeStream(Stream stream) const override {
        Stream previous = getStream(stream.device());
        current_stream(stream.device_index()) = stream.id();
        return previous;
    }

    Stream getStreamFromGlobalPool(Device device, bool) const override { return getNewStream(device, 0); }
    void* getStreamNativeHandle(Stream) const override { return hip::kStream; }
    void synchronizeStream(const Stream& stream) const override { synchronize(stream.device_index()); }

    bool queryStream(const Stream& stream) const override {
        c10::DeviceGuard guard(stream.device());
        return hip::is_ready(hip::api().StreamQuery(hip::kStream));
    }

    void record(void** event, const Stream& stream, DeviceIndex, c10::EventFlag) const override {
        c10::DeviceGuard guard(stream.device());
        if (!*event) hip::check(hip::api().EventCreate(event));
        hip::check(hip::api().EventRecord(*event, hip::kStream));
    }

    void block(void* event, const Stream& stream) const override {
        c10::DeviceGuard guard(stream.device());
        if (event) hip::check(hip::api().StreamWaitEvent(hip::kStream, event, 0));
    }

    bool queryEvent(void* event) const override {
        return !event || hip::is_ready(hip::api().EventQuery(event));
    }

    void synchronizeEvent(void* event) const override {
        if (event) hip::check(hip::api().EventSynchronize(event));
    }

    void destroyEvent(void* event, DeviceIndex) const noexcept override {
        if (event) hip::api().EventDestroy(event);
    }

    double elapsedTime(void* start, void* end, DeviceIndex) const override {
        float milliseconds = 0;
        hip::check(hip::api().EventElapsedTime(&milliseconds, start, end));
        return milliseconds;
    }
};

struct IdleGuard final : c10::impl::NoOpDeviceGuardImpl<c10::kCUDA> {
    // Autograd orders its streams with events.
    Stream getStream(Device) const noexcept override { return Stream(Stream::DEFAULT, {c10::kCUDA, 0}); }
    void record(void**, const Stream&, DeviceIndex, c10::EventFlag) const override {}
    void block(void*, const Stream&) const override {}
};

// A Philox key and counter. The kernels that use them are in ops/random.py.
class Generator final : public c10::GeneratorImpl {
  public:
    explicit Generator(Device device) : GeneratorImpl(device, c10::DispatchKeySet(c10::DispatchKey::CUDA)) {}

    uint64_t current_seed() const override { return state_.seed; }
    void set_current_seed(uint64_t seed) override { state_ = {seed, 0}; }
    uint64_t get_offset() const override { return state_.offset; }

    void set_offset(uint64_t offset) override {
        Recorder::spoil();  // a replay would draw the same numbers again
        state_.offset = offset;
    }

    uint64_t seed() override {
        set_current_seed(c10::detail::getNonDeterministicRandom(true));
        return state_.seed;
    }

    void set_state(const c10::TensorImpl& bytes) override {
        at::detail::check_rng_state(bytes);
        TORCH_CHECK(bytes.numel() == sizeof state_, "RNG state is wrong size");
        std::memcpy(&state_, bytes.data(), sizeof state_);
    }

    c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
        at::TensorBase bytes = at::detail::empty_cpu({sizeof state_}, c10::kByte);
        std::memcpy(bytes.mutable_data_ptr(), &state_, sizeof state_);
        return bytes.getIntrusivePtr();
    }

  private:
    Generator* clone_impl() const override {
        auto* copy = new Generator(device());
        copy->state_ = state_;
        return copy;
    }

    struct {
        uint64_t seed, offset;
    } state_{c10::default_rng_seed_val, 0};
};

auto& default_generators = *new std::vector<at::Generator>;

struct Hooks final : at::CUDAHooksInterface {
    explicit Hooks(at::CUDAHooksArgs) {}

    void init() const override { hip::current_device(); }
    bool isBuilt() const override { return true; }
    bool isAvailable() const override { return device_count() > 0; }
    bool hasCUDA() const override { return isAvailable(); }
    bool hasROCM() const override { return true; }
    bool hasPrimaryContext(DeviceIndex) const override { return true; }
    DeviceIndex deviceCount() const override { return device_count(); }
    int getNumGPUs() const override { return device_count(); }
    DeviceIndex getCurrentDevice() const override { return gpu().index(); }
    DeviceIndex current_device() const override { return gpu().index(); }
    void deviceSynchronize(DeviceIndex index) const override { synchronize(index); }
    Device getDeviceFromPtr(void* address) const override { return device_of(address); }
    bool isPinnedPtr(const void* address) const override { return is_pinned(address); }
    c10::Allocator* getPinnedMemoryAllocator() const override { return &pinned_allocator(); }
    c10::Allocator* getCUDADeviceAllocator() const override { return &device_allocator(); }
    std::string showConfig() const override { return "  - Device \"cuda\" supplied by rocjitsu\n"; }

    at::Generator getNewGenerator(DeviceIndex index) const override {
        return at::make_generator<Generator>(gpu(index));
    }

    const at::Generator& getDefaultGenerator(DeviceIndex index) const override {
        return default_generators.at(index_or_current(index));
    }
};

// PyTorch looks its hooks up only once, so they are registered as soon as this library is loaded.
const at::RegistererCUDAHooksRegistry hooks("CUDAHooks", c10::REGISTRY_PREFERRED, at::CUDAHooksRegistry(),
                                            at::RegistererCUDAHooksRegistry::DefaultCreator<Hooks>);

}  // namespace

void install_device() {
    constexpr uint8_t kHighestPriority = 255;
    c10::impl::registerDeviceGuard(c10::kCUDA, new Guard);
    c10::SetAllocator(c10::kCUDA, &device_allocator(), kHighestPriority);
    // DistributedDataParallel insists on a timer for its statistics.
    auto host_timer = [](Device) { return c10d::TimerRegistry()->Create(c10::kCPU, Device(c10::kCPU)); };
    c10d::TimerRegistry()->Register(c10::kCUDA, host_timer, c10::REGISTRY_PREFERRED);
}

void install_idle_device() { c10::impl::registerDeviceGuard(c10::kCUDA, new IdleGuard); }

void add_default_generator(c10::GeneratorImpl* generator) {
    default_generators.emplace_back(c10::intrusive_ptr<c10::GeneratorImpl>::reclaim_copy(generator));
}

}  // namespace rocjitsu
