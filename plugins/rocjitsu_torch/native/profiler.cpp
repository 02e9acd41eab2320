#include "profiler.h"

#include <c10/core/DeviceGuard.h>
#include <c10/util/ApproximateClock.h>
#include <kineto/libkineto.h>
#include <kineto/output_base.h>
#include <torch/csrc/profiler/stubs/base.h>

#include <atomic>
#include <map>
#include <mutex>

#include "streams.h"

namespace rocjitsu {
namespace {

using libkineto::ActivityType;
using TimingEvent = std::shared_ptr<void>;

TimingEvent record_timing_event(c10::Stream stream = current_stream()) {
    hip::Handle event = nullptr;
    hip::check(hip::api().EventCreate(&event));
    TimingEvent owned(event, hip::api().EventDestroy);
    hip::check(hip::api().EventRecord(event, handle_of(stream)));
    return owned;
}

int64_t nanoseconds_between(const TimingEvent& start, const TimingEvent& end) {
    float milliseconds = 0;
    for (const TimingEvent& event : {start, end}) hip::check(hip::api().EventSynchronize(event.get()));
    hip::check(hip::api().EventElapsedTime(&milliseconds, start.get(), end.get()));
    return static_cast<int64_t>(milliseconds * 1e6);
}

// One moment by both the GPU's clock and the host's.
struct ClockReading {
    explicit ClockReading(c10::Device device) {
        c10::DeviceGuard guard(device);
        hip::check(hip::api().DeviceSynchronize());
        event = record_timing_event();
        hip::check(hip::api().EventSynchronize(event.get()));
        nanoseconds = c10::getTimeSinceEpoch();
    }

    TimingEvent event;
    int64_t nanoseconds;
};

struct TimedWork {
    Activity kind;
    std::string name;
    c10::Stream stream;
    uint64_t operation;  // the profiler's id for the call that submitted it
    TimingEvent start, end;
};

std::atomic<bool> profiling;
std::mutex timed_mutex;
auto& timed_work = *new std::vector<TimedWork>;
thread_local std::optional<TimedWork> open_work;
thread_local std::vector<uint64_t> open_operations;

class ProfilerSession final : public libkineto::IActivityProfilerSession {
  public:
    void start() override { profiling = true; }

    void stop() override {
        profiling = false;
        std::lock_guard lock(timed_mutex);
        work_ = std::exchange(timed_work, {});
    }

    void pushCorrelationId(uint64_t id) override { open_operations.push_back(id); }

    void popCorrelationId() override {
        if (!open_operations.empty()) open_operations.pop_back();
    }

    void processTrace(libkineto::ActivityLogger& logger) override {
        processTrace(logger, [](int32_t) { return nullptr; }, 0, 0);
    }

    void processTrace(libkineto::ActivityLogger& logger, libkineto::getLinkedActivityCallback operation_of,
                      int64_t start, int64_t) override {
        static const libkineto::TraceSpan span(0, 0, "rocjitsu");
        std::map<c10::DeviceIndex, ClockReading> clocks;
        std::map<c10::StreamId, int32_t> rows{{0, 0}};
        int32_t count = 0;
        for (const TimedWork& work : work_) {
            c10::DeviceIndex device = work.stream.device_index();
            auto [clock, is_new] = clocks.try_emplace(device, work.stream.device());
            if (is_new) logger.handleDeviceInfo({device, device, "GPU", "GPU " + std::to_string(device)}, start);

            auto type = work.kind == Activity::kCopy ? ActivityType::GPU_MEMCPY : ActivityType::CONCURRENT_KERNEL;
            libkineto::GenericTraceActivity activity(span, type, work.name);
            activity.startTime = clock->second.nanoseconds - nanoseconds_between(work.start, clock->second.event);
            activity.endTime = activity.startTime + nanoseconds_between(work.start, work.end);
            activity.id = ++count;
            activity.device = device;
            activity.resource = rows.try_emplace(work.stream.id(), rows.size()).first->second;
            activity.linked = operation_of(static_cast<int32_t>(work.operation));
            logger.handleGenericActivity(activity);
        }
        work_.clear();
    }

    std::vector<std::string> errors() override { return {}; }
    std::unique_ptr<libkineto::DeviceInfo> getDeviceInfo() override { return nullptr; }
    std::vector<libkineto::ResourceInfo> getResourceInfos() override { return {}; }
    std::unique_ptr<libkineto::CpuTraceBuffer> getTraceBuffer() override { return nullptr; }

  private:
    std::vector<TimedWork> work_;
};

struct Profiler final : libkineto::IActivityProfiler {
    using Session = std::unique_ptr<libkineto::IActivityProfilerSession>;
    using Types = std::set<ActivityType>;

    const std::string& name() const override { return title; }
    const Types& availableActivities() const override { return types; }

    Session configure(const Types& wanted, const libkineto::Config&) override {
        return wanted.contains(ActivityType::CONCURRENT_KERNEL) ? std::make_unique<ProfilerSession>() : nullptr;
    }

    Session configure(int64_t, int64_t, const Types& wanted, const libkineto::Config& config) override {
        return configure(wanted, config);
    }

    std::string title = "rocjitsu";
    Types types = {ActivityType::CONCURRENT_KERNEL, ActivityType::GPU_MEMCPY};
};

// For torch.autograd.profiler, which times whole operations. No tool listens to its marks.
struct OperationTimer final : torch::profiler::impl::ProfilerStubs {
    void record(c10::DeviceIndex* device, TimingEvent* event, int64_t* host_time) const override {
        if (device) *device = gpu().index();
        if (host_time) *host_time = c10::getTime();
        *event = record_timing_event();
    }

    float elapsed(const TimingEvent* start, const TimingEvent* end) const override {
        return static_cast<float>(nanoseconds_between(*start, *end)) / 1000;
    }

    void onEachDevice(std::function<void(int)> act) const override {
        for (c10::DeviceIndex index = 0; index < c10::impl::getDeviceGuardImpl(c10::kCUDA)->deviceCount(); ++index) {
            c10::DeviceGuard guard(gpu(index));
            act(index);
        }
    }

    void synchronize() const override { hip::check(hip::api().DeviceSynchronize()); }
    bool enabled() const override { return true; }
    void mark(const char*) const override {}
    void rangePush(const char*) const override {}
    void rangePop() const override {}
};

}  // namespace

void install_profiler() {
    libkineto::api().registerProfilerFactory([] { return std::make_unique<Profiler>(); });
    torch::profiler::impl::registerCUDAMethods(new OperationTimer);
}

bool is_profiling() { return profiling; }

void begin_activity(Activity kind, std::string name, c10::Stream stream) {
    open_work.reset();
    if (!profiling || capture_of(stream)) return;  // a capture runs nothing
    uint64_t operation = open_operations.empty() ? 0 : open_operations.back();
    open_work = {kind, std::move(name), stream, operation, record_timing_event(stream), nullptr};
}

void end_activity() {
    if (!open_work) return;
    open_work->end = record_timing_event(open_work->stream);
    std::lock_guard lock(timed_mutex);
    timed_work.push_back(*std::exchange(open_work, std::nullopt));
}

}  // namespace rocjitsu
