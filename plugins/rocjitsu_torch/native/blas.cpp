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

std::mutex spare_mutex;
auto& spare_handles = *new std::unordered_multimap<c10::Stream, hip::Handle>;

// A thread that ends leaves its handles to later ones. DataParallel starts new threads at each step.
struct ThreadHandles {
    ~ThreadHandles() {
        std::lock_guard lock(spare_mutex);
        spare_handles.insert(by_stream.begin(), by_stream.end());
    }

    std::unordered_map<c10::Stream, hip::Handle> by_stream;
};

hip::Handle spare_or_new_handle(c10::Stream stream) {
    std::lock_guard lock(spare_mutex);
    if (auto spare = spare_handles.extract(stream)) return spare.mapped();
    RelaxedCapture relaxed;
    hip::Handle handle = nullptr;
    call_blas("rocblas_create_handle", &handle);
    call_blas("rocblas_set_stream", handle, handle_of(stream));
    return handle;
}

}  // namespace

void use_blas_library(const char* path) { blas_path = path; }

hip::Handle current_blas_handle() {
    thread_local ThreadHandles handles;
    if (blas_path.empty()) return nullptr;
    c10::Stream stream = current_stream();
    if (!handles.by_stream.contains(stream)) handles.by_stream.emplace(stream, spare_or_new_handle(stream));
    return handles.by_stream.at(stream);
}

}  // namespace rocjitsu
