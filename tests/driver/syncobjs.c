/* Uses sync objects through libdrm, whose own header the container lacks. */
#include <assert.h>
#include <drm/drm.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

int drmGetCap(int node, uint64_t capability, uint64_t *value);
int drmSyncobjCreate(int node, uint32_t flags, uint32_t *handle);
int drmSyncobjDestroy(int node, uint32_t handle);
int drmSyncobjHandleToFD(int node, uint32_t handle, int *descriptor);
int drmSyncobjQuery(int node, uint32_t *handles, uint64_t *points, uint32_t count);
int drmSyncobjReset(int node, const uint32_t *handles, uint32_t count);
int drmSyncobjSignal(int node, const uint32_t *handles, uint32_t count);
int drmSyncobjTimelineSignal(int node, const uint32_t *handles, uint64_t *points, uint32_t count);
int drmSyncobjTimelineWait(int node, uint32_t *handles, uint64_t *points, unsigned count, int64_t deadline,
                           unsigned flags, uint32_t *first);
int drmSyncobjTransfer(int node, uint32_t to, uint64_t to_point, uint32_t from, uint64_t from_point,
                       uint32_t flags);
int drmSyncobjWait(int node, uint32_t *handles, unsigned count, int64_t deadline, unsigned flags,
                   uint32_t *first);

enum { ALL = DRM_SYNCOBJ_WAIT_FLAGS_WAIT_ALL, SUBMIT = DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT };

static int node;
static uint32_t both[2]; /* the second is created with a fence */

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void advance(uint64_t point) { assert(drmSyncobjTimelineSignal(node, both, &point, 1) == 0); }

static int await_point(uint64_t point, int64_t deadline, unsigned flags) {
    return drmSyncobjTimelineWait(node, both, &point, 1, deadline, flags, NULL);
}

static void *advance_later(void *unused) {
    usleep(20000);
    advance(1ull << 40);
    return unused;
}

static void check_binary(void) {
    uint32_t first = 9;
    assert(drmSyncobjWait(node, both, 2, 0, 0, &first) == -EINVAL);
    assert(drmSyncobjWait(node, both, 2, 0, SUBMIT, &first) == 0 && first == 1);
    assert(drmSyncobjWait(node, both, 2, 0, SUBMIT | ALL, &first) == -ETIME);
    assert(drmSyncobjSignal(node, both, 1) == 0);
    assert(drmSyncobjWait(node, both, 2, 0, ALL, &first) == 0 && first == 0);
    assert(drmSyncobjReset(node, both, 2) == 0);
    assert(drmSyncobjWait(node, both, 2, 0, SUBMIT, &first) == -ETIME);
}

static void check_timeline(void) {
    advance(5);
    advance(3);
    assert(await_point(4, 0, 0) == 0 && await_point(5, 0, 0) == 0 && await_point(6, 0, 0) == -EINVAL);
    int64_t deadline = now() + 20000000;
    assert(await_point(6, deadline, SUBMIT) == -ETIME && now() >= deadline);

    uint64_t points[2];
    assert(drmSyncobjTransfer(node, both[1], 7, both[0], 6, 0) == -1 && errno == EINVAL);
    assert(drmSyncobjTransfer(node, both[1], 7, both[0], 5, 0) == 0);
    assert(drmSyncobjQuery(node, both, points, 2) == 0 && points[0] == 5 && points[1] == 7);

    pthread_t thread;
    pthread_create(&thread, NULL, advance_later, NULL);
    assert(await_point(1ull << 40, INT64_MAX, SUBMIT) == 0);
    pthread_join(thread, NULL);
}

int main(void) {
    node = open("/dev/dri/renderD128", O_RDWR);
    uint64_t has_timelines = 0;
    assert(drmGetCap(node, DRM_CAP_SYNCOBJ_TIMELINE, &has_timelines) == 0 && has_timelines);
    assert(drmSyncobjCreate(node, 2, both) == -1 && errno == EINVAL);
    assert(drmSyncobjCreate(node, 0, &both[0]) == 0 && both[0]);
    assert(drmSyncobjCreate(node, DRM_SYNCOBJ_CREATE_SIGNALED, &both[1]) == 0);
    check_binary();
    check_timeline();
    int descriptor;
    assert(drmSyncobjHandleToFD(node, both[0], &descriptor) == -1);
    assert(drmSyncobjDestroy(node, both[0]) == 0 && await_point(1, 0, 0) == -ENOENT);
    assert(drmSyncobjDestroy(node, both[0]) == -1 && errno == EINVAL);
    puts("passed");
}
