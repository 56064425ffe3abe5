#include "daemon/gpu_state.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/message.h"
#include "base/text.h"
#include "base/thread.h"

#define MOMENT_S 0.1
#define CAPPED_SHARE 0.95 /* of the limit, where the driver gives no reasons */

static bool is_capped(const struct gpu_sample *sample)
{
    return isnan(sample->reasons) ? sample->power_w >= CAPPED_SHARE * sample->limit_w
                                  : sample_reasons(sample) & THROTTLE_POWER_CAP;
}

/* Readings go stale as soon as the counter is stuck, or when no energy has been read for long. */
struct energy_update readings_add(struct readings *readings, const struct gpu_sample *sample)
{
    struct energy_update update = energy_counter_add(&readings->counter, sample);

    if (is_capped(sample))
        readings->capped_s = sample->at_s;
    if (update.state == COUNTER_STUCK) {
        readings->stale_s = -INFINITY;
    } else if (sample_has_energy(sample)) {
        readings->stale_s = sample->at_s + SENSOR_STALE_S;
        if (update.state != COUNTER_UNCHANGED)
            readings->fresh_s = sample->at_s;
    }
    return update;
}

bool gpu_state_open(struct gpu_state *gpu_state, const struct daemon_context *daemon_context,
                    int index, double now_s, struct error *error)
{
    *gpu_state = (struct gpu_state){
        .daemon_context = daemon_context,
        .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .view = {.index = index, .work.posted_s = now_s},
    };
    thread_init_condition(&gpu_state->changed);
    readings_open(&gpu_state->view.readings, daemon_context->config.interval_s, now_s);
    return gpu_state->bell >= 0 || fail(error, "cannot make an event: %s", strerror(errno));
}

void gpu_state_share(struct gpu_state *gpu_state, int gpu_count)
{
    gpu_state->safe_w = gpu_state->daemon_context->config.site.safe_w / gpu_count;
    gpu_state->view.permit =
        (struct permit){.granted_w = gpu_state->safe_w, .safe_w = gpu_state->safe_w};
}

void gpu_state_resume(struct gpu_state *gpu_state, int fallback_w)
{
    pthread_mutex_lock(&gpu_state->mutex);
    if (!gpu_state->granted)
        gpu_state->view.permit.granted_w = min_int(fallback_w, gpu_state->safe_w);
    pthread_mutex_unlock(&gpu_state->mutex);
}

void gpu_state_grant(struct gpu_state *gpu_state, struct permit permit)
{
    pthread_mutex_lock(&gpu_state->mutex);
    if (!gpu_state->closing) {
        gpu_state->view.permit = permit;
        gpu_state->granted = true;
    }
    pthread_mutex_unlock(&gpu_state->mutex);
    gpu_state_ring(gpu_state);
}

void gpu_state_note(const struct gpu_state *gpu_state, struct error *kept,
                    const struct error *trouble)
{
    if (trouble && !*kept->text)
        daemon_context_log(gpu_state->daemon_context, "GPU %d: %s", gpu_state->view.index,
                           trouble->text);
    TEXT_COPY(kept->text, trouble ? trouble->text : "");
}

void gpu_state_ring(const struct gpu_state *gpu_state)
{
    eventfd_write(gpu_state->bell, 1);
}

void gpu_state_close(struct gpu_state *gpu_state)
{
    pthread_mutex_lock(&gpu_state->mutex);
    gpu_state->closing = true;
    gpu_state->view.permit.expires_s = 0;
    pthread_cond_broadcast(&gpu_state->changed);
    pthread_mutex_unlock(&gpu_state->mutex);
    gpu_state_ring(gpu_state);
}

void gpu_state_free(struct gpu_state *gpu_state)
{
    for (struct client *client = gpu_state->queue; client; client = client->next)
        client_dismiss(client, NULL);
    pthread_cond_destroy(&gpu_state->changed);
    close(gpu_state->bell);
}

void gpu_state_look(struct gpu_state *gpu_state, struct gpu_view *view)
{
    pthread_mutex_lock(&gpu_state->mutex);
    *view = gpu_state->view;
    pthread_mutex_unlock(&gpu_state->mutex);
}

void gpu_state_admit(struct gpu_state *gpu_state, struct client *client)
{
    struct client **end = &gpu_state->queue;

    client->where = AT_GPU_STATE;
    client->next = NULL;
    pthread_mutex_lock(&gpu_state->mutex);
    while (*end)
        end = &(*end)->next;
    *end = client;
    pthread_mutex_unlock(&gpu_state->mutex);
    gpu_state_ring(gpu_state);
}

bool view_is_stalled(const struct gpu_view *view, double now_s)
{
    return now_s - view->work.posted_s > STALL_S;
}

bool view_awaits_cap(const struct gpu_view *view, double now_s)
{
    return !view->cap.settled && !*view->work.unopened.text && !view_is_stalled(view, now_s);
}

/* A client gets a moment of its own, since a daemon that was stopped looks stalled as it wakes. */
void gpu_state_turn_away(struct gpu_state *gpu_state, double now_s)
{
    pthread_mutex_lock(&gpu_state->mutex);
    while (gpu_state->queue && view_is_stalled(&gpu_state->view, now_s) &&
           now_s - gpu_state->queue->since_s > 1) {
        struct client *client = gpu_state->queue;

        gpu_state->queue = client->next;
        client_dismiss(client, message_trouble("the NVIDIA driver is not answering for that GPU"));
    }
    pthread_mutex_unlock(&gpu_state->mutex);
}

enum refreshment gpu_state_refresh(struct gpu_state *gpu_state, double asked_s)
{
    const struct readings *readings = &gpu_state->view.readings;
    const struct gpu_sample *latest = &readings->counter.latest;
    double until_s = clock_now_s() + MOMENT_S;

    pthread_mutex_lock(&gpu_state->mutex);
    gpu_state->reading_wanted = true;
    pthread_cond_broadcast(&gpu_state->changed);
    while (!(latest->at_s >= asked_s) && !gpu_state->closing && clock_now_s() < until_s)
        thread_wait(&gpu_state->changed, &gpu_state->mutex, until_s);
    bool read = latest->at_s >= asked_s, awaited = !read && !gpu_state->closing;
    bool fresh = read && !*readings->fault.text && !readings_are_stale(readings, asked_s);
    pthread_mutex_unlock(&gpu_state->mutex);
    return awaited ? READING_AWAITED : fresh ? READING_FRESH : READING_FAILED;
}

bool worklog_check(const struct daemon_context *daemon_context, const struct worklog *work,
                   struct error *error)
{
    if (*work->unrestored.text)
        return fail(error, "%s", work->unrestored.text);
    return !work->damaged ||
           fail(error, "its journal entry was damaged (check its power limit, and remove %s/%s%s)",
                daemon_context->journal.folder.text, work->uuid, DAMAGED_SUFFIX);
}

bool view_check(const struct daemon_context *daemon_context, const struct gpu_view *view,
                double now_s, struct error *error)
{
    const struct worklog *work = &view->work;
    const struct readings *readings = &view->readings;

    if (view_is_stalled(view, now_s))
        return fail(error, "the driver has not answered for %.0f s", now_s - work->posted_s);
    if (!*work->uuid)
        return fail(error, "%s", *work->unopened.text ? work->unopened.text : "it is being opened");
    if (!worklog_check(daemon_context, work, error))
        return false;
    if (daemon_context->is_private)
        return true;
    if (daemon_context_is_capped(daemon_context) && *view->cap.stuck.text)
        return fail(error, "it cannot follow its site: %s", view->cap.stuck.text);
    if (daemon_context_is_capped(daemon_context) && view->cap.least_w > view->permit.safe_w)
        return fail(error, "its least power limit, %d W, is above its %d W of the safe share",
                    view->cap.least_w, view->permit.safe_w);
    if (*readings->fault.text)
        return fail(error, "%s", readings->fault.text);
    return !readings_are_stale(readings, now_s) ||
           fail(error, "its readings stopped %.0f s ago", now_s - readings->fresh_s);
}

struct owner view_lease_client(const struct gpu_view *view)
{
    struct owner owner = view->work.tenure.owner, booker = view->billing.bills[0].owner;

    return view->billing.booked && booker.user == owner.user && !owner.slurm_id ? booker : owner;
}
