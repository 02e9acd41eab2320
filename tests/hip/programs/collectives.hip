// RCCL, on all the GPUs that there are.
#include <rccl/rccl.h>

#include "cases.h"

#define RCCL(call) CHECK((call) == ncclSuccess)

struct Rank {
    ncclComm_t communicator;
    hipStream_t stream;
    int *sent, *received;
};

template <typename Collective> void on_every_rank(std::vector<Rank> &ranks, Collective collective) {
    RCCL(ncclGroupStart());
    for (Rank &rank : ranks)
        RCCL(collective(rank));
    RCCL(ncclGroupEnd());
    for (Rank &rank : ranks)
        OK(hipStreamSynchronize(rank.stream));
}

// One case, since RCCL is slow to start. Rank r sends (r + 1) * i + r.
CASE(all_reduce_all_gather_and_broadcast) {
    int count;
    OK(hipGetDeviceCount(&count));
    std::vector<ncclComm_t> communicators(count);
    std::vector<Rank> ranks(count);
    RCCL(ncclCommInitAll(communicators.data(), count, nullptr));
    for (int r = 0; r < count; r++) {
        OK(hipSetDevice(r));
        ranks[r] = {communicators[r], nullptr, device_ramp()};
        OK(hipStreamCreate(&ranks[r].stream));
        OK(hipMalloc(&ranks[r].received, count * BYTES));
        launch(ranks[r].sent, r + 1, r, ranks[r].stream);
    }

    on_every_rank(ranks, [](Rank &rank) {
        return ncclAllReduce(rank.sent, rank.received, COUNT, ncclInt, ncclSum, rank.communicator,
                             rank.stream);
    });
    for (Rank &rank : ranks)
        check_device_ramp(rank.received, count * (count + 1) / 2, count * (count - 1) / 2);

    on_every_rank(ranks, [](Rank &rank) {
        return ncclAllGather(rank.sent, rank.received, COUNT, ncclInt, rank.communicator, rank.stream);
    });
    for (Rank &rank : ranks)
        for (int r = 0; r < count; r++)
            check_device_ramp(rank.received + r * COUNT, r + 1, r);

    on_every_rank(ranks, [](Rank &rank) {
        return ncclBroadcast(rank.sent, rank.received, COUNT, ncclInt, 1, rank.communicator, rank.stream);
    });
    for (Rank &rank : ranks) {
        check_device_ramp(rank.received, 2, 1);
        RCCL(ncclCommDestroy(rank.communicator));
    }
}
