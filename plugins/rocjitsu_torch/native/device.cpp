#include "device.h"

#include <ATen/core/Generator.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

#include "allocator.h"
#include "generator.h"
#include "streams.h"

namespace rocjitsu {
namespace {

using c10::Device;
using c10::DeviceIndex;
using c10::Stream;

DeviceIndex device_count() noexcept try {
    if (!hip::has_library()) return 0;  // a CUDA build asks while it is imported, before the plugin is set up
    int count = 0;
    return hip::api().GetDeviceCount(&count) == hip::kSuccess ? static_cast<DeviceIndex>(count) : 0;
} catch (const c10::Error& error) {
    TORCH_WARN_ONCE(error.what_without_backtrace());
    return 0;
}

void synchronize(DeviceIndex index) {
    c10::DeviceGuard guard(gpu(index));
    hip::check(hip::api().DeviceSynchronize());
}

struct Guard final : c10::impl::DeviceGuardImplInterface {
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

    Stream getStream(Device device) const override { return current_stream(device.index()); }
    Stream getDefaultStream(Device device) const override { return Stream(Stream::DEFAULT, gpu(device.index())); }
    void* getStreamNativeHandle(Stream stream) const override { return handle_of(stream); }
    // It overrides a method in the releases of PyTorch that have one.
    virtual bool isStreamCapturing(const Stream& stream) const { return capture_of(stream) != 0; }

    Stream getNewStream(Device device, int priority) const override {
        return stream_from_pool(device.index(), priority);
    }

    Stream getStreamFromGlobalPool(Device device, bool is_high_priority) const override {
        return getNewStream(device, is_high_priority ? hip::kHighPriority : hip::kNormalPriority);
    }

    Stream exchangeStream(Stream stream) const override {
        Stream previous = getStream(stream.device());
        set_current_stream(stream);
        return previous;
    }

    void synchronizeStream(const Stream& stream) const override {
        c10::DeviceGuard guard(stream.device());
        hip::check(hip::api().StreamSynchronize(handle_of(stream)));
    }

    bool queryStream(const Stream& stream) const override {
        c10::DeviceGuard guard(stream.device());
        return hip::is_ready(hip::api().StreamQuery(handle_of(stream)));
    }

    void recordDataPtrOnStream(const c10::DataPtr& data, const Stream& stream) const override {
        device_allocator().recordStream(data, stream);
    }

    void record(void** event, const Stream& stream, DeviceIndex, c10::EventFlag) const override {
        c10::DeviceGuard guard(stream.device());
        if (!*event) hip::check(hip::api().EventCreate(event));
        hip::check(hip::api().EventRecord(*event, handle_of(stream)));
    }

    void block(void* event, const Stream& stream) const override {
        c10::DeviceGuard guard(stream.device());
        if (event) hip::check(hip::api().StreamWaitEvent(handle_of(stream), event, 0));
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
        return default_generators.at(gpu(index).index());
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
