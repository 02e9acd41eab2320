#include "history.h"

#include <torch/csrc/profiler/combined_traceback.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <iomanip>
#include <sstream>

namespace rocjitsu {
namespace {

struct HistoryEntry {
    const char* action;
    Block block;
    int64_t microseconds;
};

struct History {
    std::atomic<bool> with_tracebacks;
    std::atomic<size_t> most_entries;
    std::mutex mutex;
    std::deque<HistoryEntry> entries;
};

History& history = *new History{};

// In the order of Block::State, as PyTorch names them.
constexpr const char* kStateNames[] = {"inactive", "active_allocated", "active_pending_free"};

template <class Items, class Write>
void write_list(std::ostream& json, const Items& items, Write write) {
    const char* separator = "";
    json << '[';
    for (const auto& item : items) {
        json << std::exchange(separator, ",");
        write(item);
    }
    json << ']';
}

void write_frames(std::ostream& json, const Traceback& traceback) {
    std::vector<torch::unwind::Frame> frames;
    if (traceback) {
        auto symbolized = torch::symbolize({static_cast<torch::CapturedTraceback*>(traceback.get())});
        for (uint64_t index : symbolized.tracebacks.front()) frames.push_back(symbolized.all_frames[index]);
    }
    write_list(json, frames, [&](const torch::unwind::Frame& frame) {
        json << R"({"filename":)" << std::quoted(frame.filename) << R"(,"name":)" << std::quoted(frame.funcname)
             << R"(,"line":)" << frame.lineno << '}';
    });
}

void write_block(std::ostream& json, const Block& block) {
    json << R"({"address":)" << reinterpret_cast<uintptr_t>(block.address) << R"(,"size":)" << block.size
         << R"(,"requested":)" << block.requested << R"(,"device":)" << int{block.device} << R"(,"stream":)"
         << reinterpret_cast<uintptr_t>(block.stream) << R"(,"pool":[)" << block.pool.first << ','
         << block.pool.second << R"(],"state":")" << kStateNames[static_cast<size_t>(block.state)]
         << R"(","type":")" << (block.is_small() ? "small" : "large") << R"(","frames":)";
    write_frames(json, block.traceback);
    json << '}';
}

}  // namespace

void record_history(bool with_tracebacks, size_t most_entries, bool clear) {
    std::lock_guard lock(history.mutex);
    history.with_tracebacks = with_tracebacks;
    history.most_entries = most_entries;
    if (clear) history.entries.clear();
}

Traceback current_traceback() {
    if (!history.with_tracebacks) return nullptr;
    return torch::CapturedTraceback::gather(/*python=*/true, /*script=*/false, /*cpp=*/false);
}

void note_in_history(const char* action, const Block& block) {
    if (!history.most_entries) return;
    auto now = std::chrono::system_clock::now().time_since_epoch();
    std::lock_guard lock(history.mutex);
    history.entries.push_back({action, block, std::chrono::floor<std::chrono::microseconds>(now).count()});
    while (history.entries.size() > history.most_entries) history.entries.pop_front();
}

std::string describe_memory(const std::vector<Block>& blocks) {
    std::unique_lock lock(history.mutex);
    std::deque<HistoryEntry> entries = history.entries;
    lock.unlock();

    std::ostringstream json;
    json << R"({"blocks":)";
    write_list(json, blocks, [&](const Block& block) { write_block(json, block); });
    json << R"(,"actions":)";
    write_list(json, entries, [&](const HistoryEntry& entry) {
        json << R"({"action":")" << entry.action << R"(","time_us":)" << entry.microseconds << R"(,"block":)";
        write_block(json, entry.block);
        json << '}';
    });
    json << '}';
    return json.str();
}

}  // namespace rocjitsu
