#include "step.h"

#include <c10/util/SmallVector.h>
#include <dlfcn.h>

#include <array>
#include <tuple>

#include "blas.h"
#include "profiler.h"
#include "streams.h"
#include "tape.h"

namespace rocjitsu {
namespace {

constexpr size_t kLaunchHeaderWords = 6;
constexpr size_t kMostCallArguments = 32;

void launch(c10::ArrayRef<Word> words) {
    // The host is little-endian, so a word's address is also that of a narrower argument in it.
    c10::SmallVector<void*, 32> arguments;
    for (const Word& word : words.slice(kLaunchHeaderWords)) arguments.push_back(const_cast<Word*>(&word));
    hip::check(hip::api().ModuleLaunchKernel(reinterpret_cast<hip::Handle>(words[0]), words[1], words[2],
                                             words[3], words[4], 1, 1, words[5], handle_of(current_stream()),
                                             arguments.data(), nullptr));
}

// In the C calling convention every integer takes one word, and a callee ignores words beyond its own.
int call(c10::ArrayRef<Word> words) {
    std::array<Word, kMostCallArguments> arguments{};
    TORCH_INTERNAL_ASSERT(words.size() - 1 <= arguments.size());
    std::copy(words.begin() + 1, words.end(), arguments.begin());
    return std::apply(
        [&](auto... each) { return reinterpret_cast<int (*)(decltype(each)...)>(words[0])(each...); },
        arguments);
}

void call_hip(c10::ArrayRef<Word> words) {
    c10::SmallVector<Word, kMostCallArguments> all(words.begin(), words.end());
    all.push_back(address_of(handle_of(current_stream())));
    hip::check(call(all));
}

void call_rocblas(c10::ArrayRef<Word> words) {
    c10::SmallVector<Word, kMostCallArguments> all(words.begin(), words.end());
    all.insert(all.begin() + 1, address_of(current_blas_handle()));
    RelaxedCapture relaxed;  // it loads its kernels and grows its workspace as it needs them
    int status = call(all);
    TORCH_CHECK(status == 0, "rocBLAS failed with status ", status);
}

const char* name_of(Action action, Word function) {
    if (action == Action::kLaunch) return hip::api().KernelNameRef(reinterpret_cast<hip::Handle>(function));
    Dl_info symbol{};
    dladdr(reinterpret_cast<void*>(function), &symbol);
    return symbol.dli_sname ? symbol.dli_sname : "unnamed";
}

void run_step(Action action, c10::ArrayRef<Word> words) {
    switch (action) {
        case Action::kLaunch:
            return launch(words);
        case Action::kCallHip:
            return call_hip(words);
        case Action::kCallRocblas:
            return call_rocblas(words);
    }
}

}  // namespace

void submit(Action action, c10::ArrayRef<Word> words) {
    if (!is_profiling()) return run_step(action, words);
    Activity kind = action == Action::kCallHip ? Activity::kCopy : Activity::kKernel;
    begin_activity(kind, name_of(action, words[0]), current_stream());
    run_step(action, words);
    end_activity();
}

}  // namespace rocjitsu
