// Probes as a user would write them. Each adds the number of active lanes to its block's place in `lanes`.
#define DEVICE __attribute__((device))
#define PROBE extern "C" __attribute__((device, used))
typedef unsigned long long u64;

enum { PLACES = 1 << 14 };
DEVICE u64 lanes[PLACES];
DEVICE u64 *volatile counters = lanes; // which the loader relocates

PROBE void probe(u64 pc) { __atomic_fetch_add(&counters[pc / 4 % PLACES], 1, __ATOMIC_RELAXED); }

DEVICE __attribute__((noinline)) static u64 place_of(u64 pc) { return pc / 4 % PLACES; }

PROBE void with_a_stack(u64 pc) {
    volatile u64 places[4];
    places[pc / 4 % 4] = place_of(pc);
    __atomic_fetch_add(&lanes[places[pc / 4 % 4]], 1, __ATOMIC_RELAXED);
}

PROBE void wants_ids(u64 pc) { lanes[__builtin_amdgcn_workitem_id_x()] = pc; }

PROBE void waits(u64) { __builtin_amdgcn_s_barrier(); }
