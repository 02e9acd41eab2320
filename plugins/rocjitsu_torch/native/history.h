// What torch.cuda.memory._record_memory_history collects, and memory snapshots show.
#pragma once

#include "block_cache.h"

namespace rocjitsu {

// Keeps the newest `most_entries` of the allocator's actions.
void record_history(bool with_tracebacks, size_t most_entries, bool clear);

// It takes Python's lock, so no lock of the allocator may be held.
Traceback current_traceback();
void note_in_history(const char* action, const Block& block);

// JSON for memory.py, with the lists "blocks" and "actions". The caller holds Python's lock.
std::string describe_memory(const std::vector<Block>& blocks);

}  // namespace rocjitsu
