/* SET_EVENT and WAIT_EVENTS, the two ioctls that the runtime makes for every wait. They work on the table of
 * events that the emulator keeps in shared memory, so a waiting thread costs the emulator nothing.
 *
 * They follow `kfd_set_event` and `kfd_wait_on_events` in Linux's `amdkfd/kfd_events.c`, and serve
 * libhsakmt's `src/events.c`.
 */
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

/* One event of a wait, like Linux's `kfd_event_waiter`. */
struct waiter {
    struct event *event;
    uint64_t age;
    bool has_fired;
};

static struct event *find_event(struct process_state *process, uint32_t id) {
    return id < MAX_EVENTS && LOAD(process->events[id].exists) ? &process->events[id] : NULL;
}

/* Fires a signal event. Fails with EINVAL for any other id. */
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

/* How many of a wait's events have fired by now. Fails with EIO if one has been destroyed. */
static int count_fired(struct waiter *waiters, uint32_t count) {
    int fired = 0;
    for (struct waiter *waiter = waiters; waiter < waiters + count; waiter++) {
        struct event *event = waiter->event;
        if (!LOAD(event->exists))
            return -EIO;
        if (!waiter->has_fired && (LOAD(event->age) != waiter->age || LOAD(event->signaled))) {
            waiter->has_fired = true;
            if (event->auto_reset)
                STORE(event->signaled, 0);
        }
        fired += waiter->has_fired;
    }
    return fired;
}

/* Whether nothing has fired since this thread's last wait ended. */
static bool repeats_last_result(const struct waiter *waiters, uint32_t count) {
    static _Thread_local uint64_t last_digest;
    uint64_t before = last_digest;
    last_digest = 0;
    for (const struct waiter *waiter = waiters; waiter < waiters + count; waiter++)
        last_digest = last_digest * 1000003 + (uintptr_t)waiter->event + LOAD(waiter->event->age);
    return last_digest == before;
}

static int sleep_until_fired(struct process_state *process, struct waiter *waiters, uint32_t bits,
                             struct kfd_ioctl_wait_events_args *wait) {
    int needed = wait->wait_for_all ? wait->num_events : 1;
    int64_t deadline = nanoseconds() + (int64_t)wait->timeout * NANOSECONDS_PER_MILLISECOND;
    for (;;) {
        uint32_t wakeups = LOAD(process->wakeups);
        int fired = count_fired(waiters, wait->num_events);
        if (fired < 0)
            return fired;
        if (fired >= needed) {
            /* ROCr 7 asks again and again with a stale age, which would take a core from the waves. */
            if (repeats_last_result(waiters, wait->num_events) && wait->timeout > PAUSE_MILLISECONDS)
                sleep_on(&process->wakeups, wakeups, bits,
                         nanoseconds() + PAUSE_MILLISECONDS * NANOSECONDS_PER_MILLISECOND);
            return WAIT_COMPLETE;
        }
        for (struct waiter *waiter = waiters; waiter < waiters + wait->num_events; waiter++)
            STORE(waiter->event->awaited_age, waiter->age);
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

static int wait_on_events(struct process_state *process, struct waiter *waiters,
                          struct kfd_ioctl_wait_events_args *wait) {
    struct kfd_event_data *data = wait->events_ptr;
    uint32_t count = wait->num_events;
    uint32_t bits = wake_bit(count ? data[0].event_id : NO_EVENT);
    for (uint32_t i = 0; i < count; i++) {
        struct event *event = find_event(process, data[i].event_id);
        if (!event)
            return -EINVAL;
        bool follows_age = event->is_signal && data[i].last_event_age;
        waiters[i] = (struct waiter){event, follows_age ? data[i].last_event_age : LOAD(event->age), false};
        bits |= wake_bit(data[i].event_id);
    }

    for (uint32_t i = 0; i < count; i++)
        ADD(waiters[i].event->sleepers, 1);
    int outcome = sleep_until_fired(process, waiters, bits, wait);
    for (uint32_t i = 0; i < count; i++)
        ADD(waiters[i].event->sleepers, -1);

    for (uint32_t i = 0; i < count && outcome == WAIT_COMPLETE; i++) {
        struct event *event = waiters[i].event;
        if (waiters[i].has_fired && !event->is_signal)
            memcpy(data[i].details, event->details, sizeof event->details);
        else if (waiters[i].has_fired && data[i].last_event_age)
            data[i].last_event_age = LOAD(event->age);
    }
    return outcome;
}

/* Waits until one or all of the listed events have fired, or for the timeout. Fails with EINVAL for an
 * unknown id, with EIO if an event is destroyed meanwhile, and with EINTR after a signal handler. */
int wait_for_events(const struct attachment *self, void *argument) {
    struct kfd_ioctl_wait_events_args *wait = argument;
    if (!is_writable(wait, sizeof *wait))
        return -EFAULT;
    wait->wait_result = WAIT_FAILED;
    if (!is_writable(wait->events_ptr, wait->num_events * sizeof *wait->events_ptr))
        return -EFAULT;
    struct waiter *waiters = calloc(wait->num_events + 1UL, sizeof *waiters);
    if (!waiters)
        return -ENOMEM;
    rocjitsu_ring(self->doorbell); /* the work awaited may have come by a doorbell that has no hook */
    int outcome = wait_on_events(self->process, waiters, wait);
    free(waiters);
    if (outcome < 0)
        return outcome;
    wait->wait_result = outcome;
    return 0;
}
