// Shows GPU work in torch.profiler, timed by a pair of HIP events around each piece.
#pragma once

#include <c10/core/Stream.h>

#include <string>

namespace rocjitsu {

// library.py has the same numbers.
enum class Activity : int { kKernel, kCopy };

void install_profiler();
bool is_profiling();

// What this thread puts on the stream between the two calls is one event of the profile.
void begin_activity(Activity kind, std::string name, c10::Stream stream);
void end_activity();

}  // namespace rocjitsu
