// One piece of GPU work, as plain words that a tape can keep and submit again.
#pragma once

#include <c10/util/ArrayRef.h>

#include <cstdint>

namespace rocjitsu {

using Word = uint64_t;

// library.py has the same numbers.
enum class Action : int {
    kLaunch,       // a hipFunction_t, the grid's x, y and z, threads, LDS bytes, then the arguments
    kCallHip,      // the address of a function of HIP, then its integers and pointers, less the stream at the end
    kCallRocblas,  // the same for rocBLAS, less the handle at the start
};

// On the current stream.
void submit(Action action, c10::ArrayRef<Word> words);

}  // namespace rocjitsu
