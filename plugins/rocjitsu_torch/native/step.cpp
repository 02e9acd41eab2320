#include "step.h"

#include <c10/util/SmallVector.h>

#include <array>
#include <tuple>

#include "hip.h"

namespace rocjitsu {
namespace {

constexpr size_t kLaunchHeaderWords = 6;
constexpr size_t kMostCallArguments = 32;

void launch(c10::ArrayRef<Word> words) {
    // The host is little-endian, so a word's address is also that of a narrower argument in it.
    c10::SmallVector<void*, 32> arguments;
    for (const Word& word : words.slice(kLaunchHeaderWords)) arguments.push_back(const_cast<Word*>(&word));
    hip::check(hip::api().ModuleLaunchKernel(reinterpret_cast<hip::Handle>(words[0]), words[1], words[2],
                                             words[3], words[4], 1, 1, words[5], hip::kStream,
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

}  // namespace

void submit(Action action, c10::ArrayRef<Word> words) {
    switch (action) {
        case Action::kLaunch:
            return launch(words);
        case Action::kCallHip:
            return hip::check(call(words));
        case Action::kCallRocblas:
            int status = call(words);
            TORCH_CHECK(status == 0, "rocBLAS failed with status ", status);
    }
}

}  // namespace rocjitsu
