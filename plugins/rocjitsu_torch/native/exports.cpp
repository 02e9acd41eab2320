// What Python calls in this library.
#include <map>

#include "attention.h"
#include "device.h"
#include "dispatch.h"
#include "hip.h"
#include "tape.h"
#include "tensors.h"

#define ROCJITSU_EXPORT extern "C" __attribute__((visibility("default")))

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

// An exception cannot cross ctypes, so its message is returned. Null means success.
template <class Body>
const char* message_of(Body body) try {
    body();
    return nullptr;
} catch (const c10::Error& error) {
    thread_local std::string message;
    message = error.what_without_backtrace();
    return message.c_str();
}

}  // namespace

ROCJITSU_EXPORT const char* rocjitsu_install(const char* hip_library) {
    return message_of([&] {
        Silence silence;
        hip::use_library(hip_library);
        install_device();
        install_attention_choice();
        register_tensor_operations(library_for("aten"));
        library_for("_").fallback(torch::CppFunction::makeFromBoxedFunction<run_operation>());
    });
}

ROCJITSU_EXPORT void rocjitsu_install_idle_device() { install_idle_device(); }

ROCJITSU_EXPORT const char* rocjitsu_register(const char* name_space, const char* operation, bool with_cpu_kernel) {
    return message_of([&] {
        Silence silence;
        auto kernel = with_cpu_kernel ? torch::CppFunction::makeFromBoxedFunction<run_cpu_kernel>()
                                      : torch::CppFunction::makeFromBoxedFunction<run_operation>();
        library_for(name_space).impl(operation, std::move(kernel));
    });
}

ROCJITSU_EXPORT const char* rocjitsu_submit(Action action, const Word* words, size_t word_count,
                                            const size_t* address_words, size_t address_count) {
    return message_of([&] {
        Recorder::note_step(action, {words, word_count}, {address_words, address_count});
        submit(action, {words, word_count});
    });
}

ROCJITSU_EXPORT const char* rocjitsu_resize_storage(c10::StorageImpl* storage, size_t bytes) {
    return message_of([&] { resize_storage(*storage, bytes); });
}

ROCJITSU_EXPORT void rocjitsu_add_default_generator(c10::GeneratorImpl* generator) {
    add_default_generator(generator);
}

ROCJITSU_EXPORT void rocjitsu_spoil_recording() { Recorder::spoil(); }
ROCJITSU_EXPORT void rocjitsu_use_tapes(bool enabled) { use_tapes(enabled); }

}  // namespace rocjitsu
