/* The two ioctls that the runtime makes for every wait. They work on the table of events that the
 * emulator keeps in shared memory, so a waiting thread costs the emulator nothing. */
#include "shim.h"

#include <stdlib.h>
#include <string.h>

enum { WAIT_COMPLETE = 0, WAIT_TIMED_OUT = 1, WAIT_FAILED = 2, NANOSECONDS_PER_MILLISECOND = 1000000 };
enum { PAUSE_MILLISECONDS = 5 };

struct kfd_event_data {
    union {
        uint64_t last_event_age; /* 0 if the caller does not follow ages */
        uint8_t details[32];
    };
    uint64_t kfd_event_data_ext;
    uint32_t event_id, pad;
};

struct kfd_ioctl_wait_events_args {
    struct kfd_event_data *events_ptr;
    uint32_t num_events, wait_for_all;
    uint32_t timeout; /* in milliseconds; the largest means for ever */
    uint32_t wait_result;
};

/* One event of a wait. */
struct watch {
    struct event *event;
    uint64_t age;
    bool has_fired;
};

static struct event *find_event(struct process_state *process, uint32_t id) {
    return id < MAX_EVENTS && LOAD(process->events[id].exists) ? &process->events[id] : NULL;
}

int set_event(const struct attachment *self, void *argument) {
    uint32_t id;
    if (!is_writable(argument, sizeof id))
        return -EFAULT;
    memcpy(&id, argument, sizeof id);
    struct event *event = find_event(self->process, id);
    if (!event || !event->is_signal)
        return -EINVAL;
    rocjitsu_fire(self->process, id);
    rocjitsu_ring(self->doorbell); /* a queue may be waiting for the signal */
    return 0;
}

/* How many have fired by now. */
static int count_fired(struct watch *watches, uint32_t count) {
    int fired = 0;
    for (struct watch *watch = watches; watch < watches + count; watch++) {
        struct event *event = watch->event;
        if (!LOAD(event->exists))
            return -EIO;
        if (!watch->has_fired && (LOAD(event->age) != watch->age || LOAD(event->signaled))) {
            watch->has_fired = true;
            if (event->auto_reset)
                STORE(event->signaled, 0);
        }
        fired += watch->has_fired;
    }
    return fired;
}

/* Whether nothing has fired since this thread's last wait ended. */
static bool is_old_news(const struct watch *watches, uint32_t count) {
    static _Thread_local uint64_t last_told;
    uint64_t before = last_told;
    last_told = 0;
    for (const struct watch *watch = watches; watch < watches + count; watch++)
        last_told = last_told * 1000003 + (uintptr_t)watch->event + LOAD(watch->event->age);
    return last_told == before;
}

static int sleep_until_fired(struct process_state *process, struct watch *watches, uint32_t bits,
                             struct kfd_ioctl_wait_events_args *wait) {
    int needed = wait->wait_for_all ? wait->num_events : 1;
    int64_t deadline = nanoseconds() + (int64_t)wait->timeout * NANOSECONDS_PER_MILLISECOND;
    for (;;) {
        uint32_t wakeups = LOAD(process->wakeups);
        int fired = count_fired(watches, wait->num_events);
        if (fired < 0)
            return fired;
        if (fired >= needed) {
            /* ROCr 7 asks again and again with a stale age, which would take a core from the waves. */
            if (is_old_news(watches, wait->num_events) && wait->timeout > PAUSE_MILLISECONDS)
                sleep_on(&process->wakeups, wakeups, bits,
                         nanoseconds() + PAUSE_MILLISECONDS * NANOSECONDS_PER_MILLISECOND);
            return WAIT_COMPLETE;
        }
        for (struct watch *watch = watches; watch < watches + wait->num_events; watch++)
            STORE(watch->event->awaited_age, watch->age);
        int error = sleep_on(&process->wakeups, wakeups, bits, deadline);
        if (error == -EINTR) {
            int64_t left = deadline - nanoseconds();
            if (wait->timeout != UINT32_MAX) /* the caller starts again with what is left */
                wait->timeout = left > 0 ? left / NANOSECONDS_PER_MILLISECOND : 0;
            return error;
        }
        if (nanoseconds() >= deadline)
            return WAIT_TIMED_OUT;
    }
}

static int watch_events(struct process_state *process, struct watch *watches,
                        struct kfd_ioctl_wait_events_args *wait) {
    struct kfd_event_data *data = wait->events_ptr;
    uint32_t count = wait->num_events;
    uint32_t bits = wake_bit(count ? data[0].event_id : NO_EVENT);
    for (uint32_t i = 0; i < count; i++) {
        struct event *event = find_event(process, data[i].event_id);
        if (!event)
            return -EINVAL;
        bool follows_age = event->is_signal && data[i].last_event_age;
        watches[i] = (struct watch){event, follows_age ? data[i].last_event_age : LOAD(event->age), false};
        bits |= wake_bit(data[i].event_id);
    }

    for (uint32_t i = 0; i < count; i++)
        ADD(watches[i].event->sleepers, 1);
    int outcome = sleep_until_fired(process, watches, bits, wait);
    for (uint32_t i = 0; i < count; i++)
        ADD(watches[i].event->sleepers, -1);

    for (uint32_t i = 0; i < count && outcome == WAIT_COMPLETE; i++) {
        struct event *event = watches[i].event;
        if (watches[i].has_fired && !event->is_signal)
            memcpy(data[i].details, event->details, sizeof event->details);
        else if (watches[i].has_fired && data[i].last_event_age)
            data[i].last_event_age = LOAD(event->age);
    }
    return outcome;
}

int wait_for_events(const struct attachment *self, void *argument) {
    struct kfd_ioctl_wait_events_args *wait = argument;
    if (!is_writable(wait, sizeof *wait))
        return -EFAULT;
    wait->wait_result = WAIT_FAILED;
    if (!is_writable(wait->events_ptr, wait->num_events * sizeof *wait->events_ptr))
        return -EFAULT;
    struct watch *watches = calloc(wait->num_events + 1UL, sizeof *watches);
    if (!watches)
        return -ENOMEM;
    rocjitsu_ring(self->doorbell); /* the work awaited may have come by a doorbell that has no hook */
    int outcome = watch_events(self->process, watches, wait);
    free(watches);
    if (outcome < 0)
        return outcome;
    wait->wait_result = outcome;
    return 0;
}
