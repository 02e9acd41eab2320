#include "blas.h"

#include <mutex>
#include <unordered_map>

#include "streams.h"

namespace rocjitsu {
namespace {

std::string blas_path;

template <class... Arguments>
void call_blas(const char* name, Arguments... arguments) {
    int status = reinterpret_cast<int (*)(Arguments...)>(symbol_in(blas_path, name))(arguments...);
    TORCH_CHECK(status == 0, name, " failed with status ", status);
}

}  // namespace

void use_blas_library(const char* path) { blas_path = path; }

hip::Handle current_blas_handle() {
    static std::mutex mutex;
    static std::unordered_map<c10::Stream, hip::Handle> handles;
    if (blas_path.empty()) return nullptr;
    c10::Stream stream = current_stream();

    std::lock_guard lock(mutex);
    hip::Handle& handle = handles[stream];
    if (!handle) {
        RelaxedCapture relaxed;
        call_blas("rocblas_create_handle", &handle);
        call_blas("rocblas_set_stream", handle, handle_of(stream));
    }
    return handle;
}

}  // namespace rocjitsu
