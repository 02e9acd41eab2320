#include "hip.h"

#include <c10/util/Exception.h>
#include <dlfcn.h>

void* rocjitsu::symbol_in(const std::string& library, const char* name) {
    void* loaded = dlopen(library.c_str(), RTLD_NOW);
    TORCH_CHECK(loaded, "cannot load ROCm: ", dlerror());
    void* address = dlsym(loaded, name);
    TORCH_CHECK(address, library, " has no ", name);
    return address;
}

namespace rocjitsu::hip {
namespace {

std::string library_path;
const Api* in_forked_child = nullptr;

Api bind() {
    Api bound{};
#define ROCJITSU_BIND(name, ...) \
    bound.name = reinterpret_cast<decltype(bound.name)>(symbol_in(library_path, "hip" #name));
    ROCJITSU_HIP_FUNCTIONS(ROCJITSU_BIND)
    ROCJITSU_BIND(GetErrorString)
    ROCJITSU_BIND(KernelNameRef)
#undef ROCJITSU_BIND
    return bound;
}

}  // namespace

void fail_from_now_on() {
    static Api failing{};
#define ROCJITSU_FAIL(name, ...) failing.name = [](__VA_ARGS__) { return kNotInitialized; };
    ROCJITSU_HIP_FUNCTIONS(ROCJITSU_FAIL)
#undef ROCJITSU_FAIL
    failing.GetErrorString = [](Status) {
        return "Cannot re-initialize CUDA in forked subprocess. Use multiprocessing's 'spawn' start method";
    };
    in_forked_child = &failing;
}

void use_library(const char* path) { library_path = path; }
bool has_library() { return !library_path.empty(); }

const Api& api() {
    if (in_forked_child) return *in_forked_child;
    static const Api bound = bind();
    return bound;
}

void check(Status status) {
    if (status != kSuccess) {
        api().GetLastError();  // or the next library to ask would take the error for its own
        throw c10::AcceleratorError({__func__, __FILE__, __LINE__}, status,
                                    std::string("HIP error: ") + api().GetErrorString(status));
    }
}

bool is_ready(Status status) {
    if (status == kNotReady) {
        api().GetLastError();
        return false;
    }
    check(status);
    return true;
}

int current_device() {
    int device = 0;
    check(api().GetDevice(&device));
    return device;
}

}  // namespace rocjitsu::hip
