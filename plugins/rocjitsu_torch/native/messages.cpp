#include "messages.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>
#include <unistd.h>

#include <cstdio>

#include "streams.h"

namespace rocjitsu {
namespace {

// The arguments of queue_messages.
struct Messages {
    c10::IValue group, received, sources, sent, targets, tag;
};

// Going through the dispatcher spares this library the headers of c10d, which are slow to compile.
void post(const char* operation, const Messages& all, const c10::IValue& buffers, const c10::IValue& ranks,
          std::vector<c10::IValue>& works) {
    for (size_t index = 0; index < ranks.toListRef().size(); ++index) {
        c10::List<at::Tensor> buffer{buffers.toListRef()[index].toTensor()};
        torch::jit::Stack call{buffer, all.group, ranks.toListRef()[index], all.tag};
        c10::Dispatcher::singleton().findSchemaOrThrow(operation, "").callBoxed(call);
        works.push_back(call.back());
    }
}

// It must not need the GIL, which a thread that waits for the graph may hold.
void transfer(void* messages) try {
    const Messages& all = *static_cast<Messages*>(messages);
    std::vector<c10::IValue> works;
    post("c10d::recv_", all, all.received, all.sources, works);
    post("c10d::send", all, all.sent, all.targets, works);
    for (const c10::IValue& work : works) work.toObjectRef().type()->getMethod("wait")({work});
} catch (const std::exception& error) {  // The graph would go on with results that are not valid.
    std::fprintf(stderr, "rocjitsu: a collective failed, so this rank ends.\n%s\n", error.what());
    _exit(1);
}

void queue_messages(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
    std::vector<c10::IValue> given = torch::jit::pop(*stack, op.schema().arguments().size());
    // It is kept for good, since a replay can outlast its graph.
    auto* all = new Messages{given[0], given[1], given[2], given[3], given[4], given[5]};
    hip::check(hip::api().LaunchHostFunc(handle_of(current_stream()), transfer, all));
}

}  // namespace

void install_messages() {
    static auto& library = *new torch::Library(torch::Library::FRAGMENT, "rocjitsu", {}, __FILE__, __LINE__);
    library.def(
        "queue_messages(Any group, Tensor[] received, int[] sources, Tensor[] sent, int[] targets,"
        " int tag) -> ()",
        torch::CppFunction::makeFromBoxedFunction<queue_messages>());
}

}  // namespace rocjitsu
