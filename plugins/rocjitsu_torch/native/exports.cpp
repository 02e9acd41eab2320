// What Python and extensions call in this library, besides the functions of memory_exports.cpp.
#include <map>

#include "attention.h"
#include "blas.h"
#include "device.h"
#include "dispatch.h"
#include "exports.h"
#include "generator.h"
#include "messages.h"
#include "profiler.h"
#include "streams.h"
#include "tape.h"
#include "tensors.h"

namespace rocjitsu {
namespace {

torch::Library& library_for(const std::string& name_space) {
    static auto& libraries = *new std::map<std::string, torch::Library>;
    return libraries
        .try_emplace(name_space, torch::Library::IMPL, name_space, c10::DispatchKey::CUDA, __FILE__, __LINE__)
        .first->second;
}

// Registering over the kernels of a CUDA build is the point, and not worth a warning.
struct Silence final : c10::WarningHandler {
    void process(const c10::Warning&) override {}
    c10::WarningUtils::WarningHandlerGuard guard{this};
};

}  // namespace

ROCJITSU_EXPORT rocjitsu_install(const char* hip_library, const char* blas_library) {
    return message_of([&] {
        Silence silence;
        hip::use_library(hip_library);
        use_blas_library(blas_library);
        install_device();
        install_messages();
        install_profiler();
        install_attention_choice();
        register_tensor_operations(library_for("aten"));
        library_for("_").fallback(torch::CppFunction::makeFromBoxedFunction<run_operation>());
    });
}

ROCJITSU_EXPORT rocjitsu_install_idle_device() { return message_of(install_idle_device); }

ROCJITSU_EXPORT rocjitsu_note_bad_fork() { return message_of(hip::fail_from_now_on); }

ROCJITSU_EXPORT rocjitsu_register(const char* name_space, const char* operation, bool with_cpu_kernel) {
    return message_of([&] {
        Silence silence;
        auto kernel = with_cpu_kernel ? torch::CppFunction::makeFromBoxedFunction<run_cpu_kernel>()
                                      : torch::CppFunction::makeFromBoxedFunction<run_operation>();
        library_for(name_space).impl(operation, std::move(kernel));
    });
}

ROCJITSU_EXPORT rocjitsu_submit(Action action, const Word* words, size_t word_count,
                                const size_t* address_words, size_t address_count) {
    return message_of([&] {
        Recorder::note_step(action, {words, word_count}, {address_words, address_count});
        submit(action, {words, word_count});
    });
}

ROCJITSU_EXPORT rocjitsu_resize_storage(c10::StorageImpl* storage, size_t bytes) {
    return message_of([&] { resize_storage(*storage, bytes); });
}

ROCJITSU_EXPORT rocjitsu_add_default_generator(c10::GeneratorImpl* generator) {
    return message_of([&] { add_default_generator(generator); });
}

ROCJITSU_EXPORT rocjitsu_generator_state(const void** state, const Generator* generator) {
    return message_of([&] { *state = generator->state(); });
}

ROCJITSU_EXPORT rocjitsu_current_stream(hip::Handle* stream, c10::DeviceIndex device) {
    return message_of([&] { *stream = handle_of(current_stream(device)); });
}

ROCJITSU_EXPORT rocjitsu_current_capture(uint64_t* capture) {
    return message_of([&] { *capture = capture_of(current_stream()); });
}

ROCJITSU_EXPORT rocjitsu_capture_of(uint64_t* capture, c10::StreamId stream) {
    return message_of([&] { *capture = capture_of(c10::Stream(c10::Stream::UNSAFE, gpu(), stream)); });
}

ROCJITSU_EXPORT rocjitsu_remove_stream_from_pool(hip::Handle stream) {
    return message_of([&] { remove_from_pool(stream); });
}

ROCJITSU_EXPORT rocjitsu_blas_handle(hip::Handle* handle) {
    return message_of([&] { *handle = current_blas_handle(); });
}

ROCJITSU_EXPORT rocjitsu_is_profiling(bool* answer) {
    return message_of([&] { *answer = is_profiling(); });
}

ROCJITSU_EXPORT rocjitsu_begin_activity(Activity kind, const char* name) {
    return message_of([&] { begin_activity(kind, name, current_stream()); });
}

ROCJITSU_EXPORT rocjitsu_begin_activity_on(Activity kind, const char* name, c10::StreamId stream) {
    return message_of([&] { begin_activity(kind, name, c10::Stream(c10::Stream::UNSAFE, gpu(), stream)); });
}

ROCJITSU_EXPORT rocjitsu_end_activity() { return message_of(end_activity); }
ROCJITSU_EXPORT rocjitsu_spoil_recording() { return message_of(Recorder::spoil); }

ROCJITSU_EXPORT rocjitsu_use_tapes(bool enabled) {
    return message_of([&] { use_tapes(enabled); });
}

}  // namespace rocjitsu
