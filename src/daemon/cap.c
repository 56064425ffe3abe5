#include "daemon/cap.h"

#include <math.h>

#include "base/clock.h"

#define RAISE_STORED_S 10 /* a lower fallback on the disk is safe, so a higher one can wait */

static int within_range(const struct cap *cap, int limit_w)
{
    return max_int(min_int(limit_w, cap->top_w), cap->least_w);
}

static unsigned target_mw(const struct cap *cap)
{
    int limit_w = cap->wanted_w ? min_int(cap->wanted_w, cap->allowed_w) : cap->allowed_w;

    return 1000U * within_range(cap, limit_w);
}

static int find_ceiling_w(const struct cap *cap)
{
    int in_force_w = max_int(whole_watts(cap->limit_mw), whole_watts(cap->unsure_mw));
    int to_come_w = max_int(max_int(cap->allowed_w, cap->stored.limit_w), cap->least_w);

    return max_int(*cap->unread.text || *cap->unkept.text ? cap->most_w : in_force_w, to_come_w);
}

/*
 * Reads the held grant and publishes the ceiling in one step. Otherwise the uplink could take a
 * cut, and report it as made, while we were about to act on the raise before it.
 */
static void exchange(struct cap *cap)
{
    struct gpu_state *gpu = cap->gpu;
    const struct error *trouble = *cap->unread.text   ? &cap->unread
                                  : *cap->unset.text  ? &cap->unset
                                  : *cap->unkept.text ? &cap->unkept
                                                      : &cap->unstored;

    pthread_mutex_lock(&gpu->mutex);
    double now_s = clock_now_s();
    cap->held_grant = gpu->view.held_grant;
    cap->allowed_w = held_limit_w(&cap->held_grant, now_s);
    cap->live = now_s < cap->held_grant.expires_s;
    gpu->view.cap = (struct cap_view){.least_w = cap->least_w,
                                      .top_w = cap->top_w,
                                      .ceiling_w = find_ceiling_w(cap),
                                      .limit_w = whole_watts(cap->limit_mw),
                                      .settled = cap->aimed_mw || trouble == &cap->unread ||
                                                 !daemon_is_capped(gpu->context),
                                      .stuck = *trouble};
    pthread_mutex_unlock(&gpu->mutex);
}

/* A GPU that cannot be read is only ever lowered. */
static void set_limit(struct cap *cap, unsigned limit_mw)
{
    struct error error;

    cap->aimed_mw = limit_mw;
    if (*cap->unread.text && limit_mw > cap->limit_mw)
        return;

    bool is_set = limit_mw == cap->limit_mw && !cap->unsure_mw;
    enum change change = is_set ? CHANGE_MADE : device_set_limit(cap->device, limit_mw, &error);
    if (change == CHANGE_MADE) {
        cap->limit_mw = limit_mw;
        cap->unsure_mw = 0;
    } else if (change == CHANGE_UNSURE && limit_mw > cap->unsure_mw) {
        cap->unsure_mw = limit_mw;
    }
    gpu_state_set_error(cap->gpu, &cap->unset, change == CHANGE_MADE ? NULL : &error);
}

static void enforce(struct cap *cap)
{
    for (exchange(cap); target_mw(cap) != cap->aimed_mw; exchange(cap))
        set_limit(cap, target_mw(cap));
}

static void store(struct cap *cap)
{
    struct fallback next = {held_fallback_w(&cap->held_grant), cap->stored.found_mw};
    struct error error;
    bool stored = fallback_store(cap->gpu->context, cap->device->uuid, next, &error);

    cap->stored.limit_w = stored ? next.limit_w : max_int(next.limit_w, cap->stored.limit_w);
    cap->stored_s = clock_now_s();
    cap->must_store = !stored;
    gpu_state_set_error(cap->gpu, &cap->unstored, stored ? NULL : &error);
}

/* Returns the least limit that the GPU takes, or 0 if it cannot be read. */
static int read_gpu_limit(struct cap *cap)
{
    struct power_limits limits;
    struct error error;
    bool read = device_read_limits(cap->device, &limits, &error);

    gpu_state_set_error(cap->gpu, &cap->unread, read ? NULL : &error);
    if (!read)
        return 0;
    cap->limit_mw = limits.set_mw;
    cap->most_w = whole_watts(limits.most_mw);
    return max_int(whole_watts(limits.least_mw), 1);
}

static void set_range(struct cap *cap, int least_w, unsigned found_mw)
{
    const struct ranges *ranges = config_ranges(&cap->gpu->context->config, cap->device->uuid);

    cap->top_w = max_int(at_most((int)(found_mw / 1000), ranges->max_limit_w), least_w);
    cap->least_w = min_int(max_int(least_w, ranges->min_limit_w), cap->top_w);
}

/* The limit that was found is stored before it is changed, or a crash would lose it. */
static void resume(struct cap *cap, int least_w)
{
    struct gpu_state *gpu = cap->gpu;
    struct fallback *stored = &cap->stored;
    struct error error;
    enum lookup lookup = fallback_load(gpu->context, cap->device->uuid, stored, &error);

    if (lookup == FOUND_DAMAGE || lookup == NOT_READ)
        daemon_log(gpu->context, "GPU %d starts at its least power limit: %s", gpu->view.index,
                   error.text);
    if (lookup != FOUND_NOTHING)
        gpu_state_resume(gpu, stored->limit_w);
    cap->must_store = !stored->found_mw;
    if (!stored->found_mw)
        stored->found_mw = cap->limit_mw;
    set_range(cap, least_w, stored->found_mw);
    if (lookup != FOUND_RECORD)
        stored->limit_w = gpu->safe_w;
    cap->stored_s = -INFINITY;
    exchange(cap);
    if (cap->must_store)
        store(cap);
}

/* Without its file, a GPU would come back with its whole safe share. */
static void check_stored(struct cap *cap)
{
    struct fallback found;
    struct error unused;

    if (fallback_load(cap->gpu->context, cap->device->uuid, &found, &unused) == FOUND_RECORD &&
        found.limit_w == cap->stored.limit_w && found.found_mw == cap->stored.found_mw)
        return;
    cap->stored.limit_w = max_int(cap->stored.limit_w, cap->gpu->safe_w);
    cap->must_store = true;
}

/* The mode stays on when the daemon stops, since the fallback must outlast it. */
static void keep_driver_loaded(struct cap *cap)
{
    struct error error;
    bool kept = device_is_persistent(cap->device) ||
                device_set_persistence(cap->device, true, &error) == CHANGE_MADE;

    if (!kept)
        error_prefix(&error, "its limit needs persistence mode (run nvidia-smi -pm 1)");
    gpu_state_set_error(cap->gpu, &cap->unkept, kept ? NULL : &error);
}

static void check(struct cap *cap, double raise_stored_s)
{
    int least_w = read_gpu_limit(cap);

    if (least_w)
        keep_driver_loaded(cap);
    if (!cap->top_w && least_w)
        resume(cap, least_w);
    exchange(cap);
    if (!cap->top_w)
        return;
    set_limit(cap, target_mw(cap));
    enforce(cap);
    check_stored(cap);

    int rise_w = held_fallback_w(&cap->held_grant) - cap->stored.limit_w;
    if (cap->must_store || rise_w < 0 ||
        (rise_w > 0 && clock_now_s() - cap->stored_s >= raise_stored_s)) {
        store(cap);
        enforce(cap);
    }
}

void cap_check(struct cap *cap)
{
    check(cap, RAISE_STORED_S);
}

void cap_close(struct cap *cap)
{
    check(cap, 0);
}

void cap_follow(struct cap *cap)
{
    if (!cap->top_w)
        return;
    enforce(cap);
    while (!cap->must_store && held_fallback_w(&cap->held_grant) < cap->stored.limit_w) {
        store(cap);
        enforce(cap);
    }
}

double cap_due_s(const struct cap *cap)
{
    return cap->top_w && cap->live ? cap->held_grant.expires_s : INFINITY;
}

bool cap_want(struct cap *cap, int limit_w, struct error *error)
{
    if (!cap->top_w)
        return !limit_w || fail(error, "%s", cap->unread.text);
    cap->wanted_w = limit_w;
    enforce(cap);
    return !*cap->unset.text || fail(error, "%s", cap->unset.text);
}

struct power_cap cap_power_cap(struct cap *cap)
{
    if (!cap->top_w)
        return (struct power_cap){0};
    enforce(cap);
    return (struct power_cap){within_range(cap, cap->allowed_w), cap->top_w,
                              cap->live && cap->held_grant.pause};
}

void cap_observe(struct cap *cap, unsigned found_mw)
{
    int least_w = read_gpu_limit(cap);

    if (least_w) {
        cap->limit_mw = found_mw > cap->limit_mw ? found_mw : cap->limit_mw;
        set_range(cap, least_w, cap->limit_mw);
    }
    exchange(cap);
}
