#include "daemon/gpu_state.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"

#define REFRESH_WAIT_S 0.1
#define CAPPED_SHARE 0.95 /* of the limit, where the driver gives no reasons */

static bool is_capped(const struct gpu_sample *sample)
{
    return isnan(sample->reasons) ? sample->power_w >= CAPPED_SHARE * sample->limit_w
                                  : sample_reasons(sample) & THROTTLE_POWER_CAP;
}

#define MEAN_S 0.9          /* so that each reading makes a mean, at the usual interval */
#define COUNTER_STEP_S 0.15 /* a counter's steps are no longer */

/*
 * A power reading covers a moment, so a job that swings as often as it is read would always be
 * found high, or always low. The counter misses nothing, but its rise may hold one step more than
 * its time. That step is left for later means, if it would put this one above the limit.
 */
static void update_mean(struct readings *readings, const struct gpu_sample *sample,
                        enum counter_state state, double last_limit_w)
{
    double span_s = sample->at_s - readings->mean_until_s;
    double mean_w = (readings->counter.total_j - readings->mean_until_j) / span_s;
    bool is_outdated = sample->limit_w < last_limit_w && mean_w > sample->limit_w;

    if ((state != COUNTER_ROSE && state != COUNTER_UNCHANGED) || is_outdated ||
        span_s > SENSOR_STALE_S) {
        readings->mean_w = 0;
        readings->mean_until_j = readings->counter.total_j;
        readings->mean_until_s = sample->at_s;
    } else if (span_s >= MEAN_S) {
        if (mean_w > sample->limit_w && mean_w <= sample->limit_w * (1 + COUNTER_STEP_S / span_s))
            mean_w = sample->limit_w;
        readings->mean_w = mean_w;
        readings->mean_until_j += mean_w * span_s;
        readings->mean_until_s = sample->at_s;
    }
}

/* Readings go stale as soon as the counter is stuck, or when no energy has been read for long. */
struct energy_update readings_add(struct readings *readings, const struct gpu_sample *sample)
{
    double last_limit_w = readings->counter.latest.limit_w;
    struct energy_update update = energy_counter_add(&readings->counter, sample);

    update_mean(readings, sample, update.state, last_limit_w);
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

bool gpu_state_open(struct gpu_state *gpu, const struct daemon_context *context, int index,
                    int gpu_count, double now_s, struct error *error)
{
    int safe_w = context->config.site.safe_w / gpu_count;

    *gpu = (struct gpu_state){
        .context = context,
        .wake_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .safe_w = safe_w,
        .bills_jobs = !context->is_private,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .view = {.index = index,
                 .work = {.posted_s = now_s, .minor = -1},
                 .held_grant = {.granted_w = safe_w, .safe_w = safe_w}},
    };
    thread_init_condition(&gpu->changed);
    readings_open(&gpu->view.readings, context->config.interval_s, now_s);
    return gpu->wake_event >= 0 || fail(error, "cannot make an event: %s", strerror(errno));
}

void gpu_state_resume(struct gpu_state *gpu, int fallback_w)
{
    pthread_mutex_lock(&gpu->mutex);
    if (!gpu->granted)
        gpu->view.held_grant.granted_w = min_int(fallback_w, gpu->safe_w);
    pthread_mutex_unlock(&gpu->mutex);
}

void gpu_state_grant(struct gpu_state *gpu, struct held_grant held_grant)
{
    pthread_mutex_lock(&gpu->mutex);
    if (!gpu->closing) {
        gpu->view.held_grant = held_grant;
        gpu->granted = true;
    }
    pthread_mutex_unlock(&gpu->mutex);
    gpu_state_wake(gpu);
}

void gpu_state_set_error(const struct gpu_state *gpu, struct error *kept,
                         const struct error *trouble)
{
    if (trouble && !*kept->text)
        daemon_log(gpu->context, "GPU %d: %s", gpu->view.index, trouble->text);
    TEXT_COPY(kept->text, trouble ? trouble->text : "");
}

void gpu_state_wake(const struct gpu_state *gpu)
{
    eventfd_write(gpu->wake_event, 1);
}

void gpu_state_close(struct gpu_state *gpu)
{
    pthread_mutex_lock(&gpu->mutex);
    gpu->closing = true;
    gpu->view.held_grant.expires_s = 0;
    pthread_cond_broadcast(&gpu->changed);
    pthread_mutex_unlock(&gpu->mutex);
    gpu_state_wake(gpu);
}

void gpu_state_free(struct gpu_state *gpu)
{
    for (struct client *client = gpu->queue; client; client = client->next)
        client_close(client, NULL);
    pthread_cond_destroy(&gpu->changed);
    close(gpu->wake_event);
}

void gpu_state_copy_view(struct gpu_state *gpu, struct gpu_view *view)
{
    pthread_mutex_lock(&gpu->mutex);
    *view = gpu->view;
    pthread_mutex_unlock(&gpu->mutex);
}

void gpu_state_enqueue(struct gpu_state *gpu, struct client *client)
{
    struct client **end = &gpu->queue;

    client->where = AT_WORKER;
    client->next = NULL;
    pthread_mutex_lock(&gpu->mutex);
    while (*end)
        end = &(*end)->next;
    *end = client;
    pthread_mutex_unlock(&gpu->mutex);
    gpu_state_wake(gpu);
}

static bool view_is_stalled(const struct gpu_view *view, double now_s)
{
    return now_s - view->work.posted_s > STALL_S;
}

bool view_awaits_cap(const struct gpu_view *view, double now_s)
{
    return !view->cap.settled && !*view->work.unopened.text && !view_is_stalled(view, now_s);
}

/* Each client may wait a second, since a daemon that was stopped looks stalled as it resumes. */
void gpu_state_refuse_if_stalled(struct gpu_state *gpu, double now_s)
{
    pthread_mutex_lock(&gpu->mutex);
    while (gpu->queue && view_is_stalled(&gpu->view, now_s) && now_s - gpu->queue->since_s > 1) {
        struct client *client = gpu->queue;

        gpu->queue = client->next;
        client_close(client, message_trouble("the NVIDIA driver is not answering for that GPU"));
    }
    pthread_mutex_unlock(&gpu->mutex);
}

enum refresh_result gpu_state_refresh(struct gpu_state *gpu, double asked_s)
{
    const struct readings *readings = &gpu->view.readings;
    const struct gpu_sample *latest = &readings->counter.latest;
    double until_s = clock_now_s() + REFRESH_WAIT_S;

    pthread_mutex_lock(&gpu->mutex);
    gpu->reading_wanted = true;
    pthread_cond_broadcast(&gpu->changed);
    while (!(latest->at_s >= asked_s) && !gpu->closing && clock_now_s() < until_s)
        thread_wait(&gpu->changed, &gpu->mutex, until_s);
    bool read = latest->at_s >= asked_s, awaited = !read && !gpu->closing;
    bool fresh = read && !*readings->fault.text && !readings_are_stale(readings, asked_s);
    pthread_mutex_unlock(&gpu->mutex);
    return awaited ? READING_AWAITED : fresh ? READING_FRESH : READING_FAILED;
}

bool check_restored(const struct daemon_context *context, const struct worker_status *work,
                    struct error *error)
{
    if (*work->unrestored.text)
        return fail(error, "%s", work->unrestored.text);
    return !work->damaged ||
           fail(error, "its journal entry was damaged (check its power limit, and remove %s/%s%s)",
                context->journal.folder.text, work->uuid, DAMAGED_SUFFIX);
}

bool view_check(const struct daemon_context *context, const struct gpu_view *view, double now_s,
                struct error *error)
{
    const struct worker_status *work = &view->work;
    const struct readings *readings = &view->readings;

    if (view_is_stalled(view, now_s))
        return fail(error, "the driver has not answered for %.0f s", now_s - work->posted_s);
    if (!*work->uuid)
        return fail(error, "%s", *work->unopened.text ? work->unopened.text : GPU_OPENING);
    if (!check_restored(context, work, error))
        return false;
    if (context->is_private)
        return true;
    if (daemon_is_capped(context) && *view->cap.stuck.text)
        return fail(error, "it cannot follow its site: %s", view->cap.stuck.text);
    if (daemon_is_capped(context) && view->cap.least_w > view->held_grant.safe_w)
        return fail(error, "its least power limit, %d W, is above its %d W of the safe share",
                    view->cap.least_w, view->held_grant.safe_w);
    if (*readings->fault.text)
        return fail(error, "%s", readings->fault.text);
    return !readings_are_stale(readings, now_s) ||
           fail(error, "its readings stopped %.0f s ago", now_s - readings->fresh_s);
}

struct owner view_lease_owner(const struct gpu_view *view)
{
    struct owner owner = view->work.lease.owner, allocated_to = view->billing.bills[0].owner;

    return view->billing.allocated && allocated_to.user == owner.user && !owner.slurm_id
               ? allocated_to
               : owner;
}

/* What a GPU counts for if the driver has never said what it can take. */
enum { UNKNOWN_GPU_W = 1500 };

/* Fails if there is none. Of jobs that share a GPU, the first stands for all. */
static bool name_job(const struct gpu_view *view, const char *node, char name[static JOB_NAME_SIZE])
{
    enum { NODE_ROOM = JOB_NAME_SIZE - sizeof ":4294967295" };
    const struct lease_status *lease = &view->work.lease;
    const struct gpu_processes *processes = &view->processes;
    struct owner owner = processes->count ? processes->first : lease->owner;
    bool is_seen = processes->count || lease->held;

    if (!is_seen && !*processes->doubt.text)
        return false;
    if (view->billing.allocated)
        text_format(name, JOB_NAME_SIZE, "slurm:%ld", view->billing.bills[0].owner.slurm_id);
    else if (!is_seen)
        text_format(name, JOB_NAME_SIZE, "%.*s:unknown", NODE_ROOM, node);
    else if (*owner_job(owner).text)
        text_format(name, JOB_NAME_SIZE, "slurm:%s", owner_job(owner).text);
    else if (*lease->run)
        text_format(name, JOB_NAME_SIZE, "run:%u:%s", lease->owner.user, lease->run);
    else if (*processes->pod.uid)
        text_format(name, JOB_NAME_SIZE, "pod:%s", processes->pod.uid);
    else
        text_format(name, JOB_NAME_SIZE, "%.*s:%u", NODE_ROOM, node, owner.user);
    return true;
}

static int add_job(struct node_report *report, const char *node, const struct gpu_view *view)
{
    struct node_job job = {0};
    int at = 0;

    if (!name_job(view, node, job.name))
        return -1;
    TEXT_COPY(job.pod, view->processes.pod.name);
    while (at < report->job_count && strcmp(report->jobs[at].name, job.name) != 0)
        at++;
    if (at == report->job_count)
        report->jobs[report->job_count++] = job;
    job_claims_merge(&report->jobs[at].claims, &view->work.lease.claims);
    return at;
}

/* The held grant counts too, since the worker may not have seen it yet. */
bool node_report_add(struct node_report *report, const char *node, const struct gpu_view *view,
                     double reported_s)
{
    const struct readings *readings = &view->readings;
    const struct cap_view *cap = &view->cap;
    double now_s = report->sent_s;
    bool fresh = !readings_are_stale(readings, now_s);

    if (view_awaits_cap(view, now_s))
        return false;
    report->gpus[report->gpu_count++] = (struct node_gpu){
        .job = add_job(report, node, view),
        .least_w = cap->least_w,
        .top_w = cap->top_w ? cap->top_w : UNKNOWN_GPU_W,
        .ceiling_w = max_int(cap->top_w ? cap->ceiling_w : UNKNOWN_GPU_W,
                             held_limit_w(&view->held_grant, now_s)),
        .power_w = fresh ? readings->counter.latest.power_w : NAN,
        .at_limit = fresh && readings->capped_s >= fmin(reported_s, readings->counter.latest.at_s),
        .stuck = !cap->top_w || *cap->stuck.text || view_is_stalled(view, now_s),
        .mean_w = fresh && !view->work.lease.claims.paused ? readings->mean_w : 0,
    };
    return true;
}
