/* json_real gives NULL for NAN, and "o?" turns that into null. */
#include "daemon/status.h"

#include <math.h>

#include "base/text.h"

static json_t *unless_zero(long value)
{
    return value ? json_integer(value) : NULL;
}

static json_t *json_of_lease(const struct gpu_view *view, double now_s)
{
    const struct lease_status *lease = &view->work.lease;
    struct owner owner = view_lease_owner(view);

    if (!lease->held)
        return NULL;
    return json_pack("{sI so? so? sf so? so? so?}",                       //
                     "user", (json_int_t)owner.user,                      //
                     "pid", unless_zero(lease->pid),                      //
                     "slurm_job_id", unless_zero(owner.slurm_id),         //
                     "age_s", greater(now_s - lease->since_s, 0),         //
                     "core_mhz", unless_zero(lease->mhz[CORE_CLOCK]),     //
                     "memory_mhz", unless_zero(lease->mhz[MEMORY_CLOCK]), //
                     "limit_w", unless_zero(lease->limit_w));
}

static json_t *json_of_readings(const struct readings *readings, double now_s)
{
    const struct gpu_sample *latest = &readings->counter.latest;

    return json_pack("{sf so? so? so? so?}",                         //
                     "age_s", greater(now_s - readings->fresh_s, 0), //
                     "power_w", json_real(latest->power_w),          //
                     "limit_w", json_real(latest->limit_w),          //
                     "core_mhz", json_real(latest->core_mhz),        //
                     "memory_mhz", json_real(latest->memory_mhz));
}

static json_t *json_of_grant(const struct gpu_view *view, double now_s)
{
    const struct held_grant *held_grant = &view->held_grant;

    return json_pack("{sb si si so? sb}",                                            //
                     "live", now_s < held_grant->expires_s,                          //
                     "limit_w", view_clamp_w(view, held_limit_w(held_grant, now_s)), //
                     "fallback_w", view_clamp_w(view, held_fallback_w(held_grant)),  //
                     "top_w", unless_zero(view->cap.top_w),                          //
                     "pause", held_grant_pauses(held_grant, now_s));
}

static json_t *json_of_membership(const struct listener *listener)
{
    const struct site_config *site = &listener->context->config.site;

    if (!daemon_is_in_site(listener->context))
        return NULL;
    return json_pack("{ss ss so? sb}",                          //
                     "name", site->name,                        //
                     "node", site->node,                        //
                     "safe_share_w", unless_zero(site->safe_w), //
                     "connected", (bool)listener->connected);
}

static json_t *json_of_gpu(const struct daemon_context *context, const struct gpu_view *view,
                           double now_s)
{
    json_t *readings = context->is_private ? NULL : json_of_readings(&view->readings, now_s);
    json_t *grant = daemon_keeps_caps(context) ? json_of_grant(view, now_s) : NULL;
    json_t *jobs = json_array();
    struct error trouble = {0};
    bool healthy = view_check(context, view, now_s, &trouble);

    for (int i = 0; i < view->billing.count; i++)
        json_array_append_new(jobs, json_of_bill(&view->billing.bills[i]));
    return json_pack("{si ss? ss? ss? so? so? so? so}",                 //
                     "index", view->index,                              //
                     "uuid", *view->work.uuid ? view->work.uuid : NULL, //
                     "model", *view->model ? view->model : NULL,        //
                     "trouble", healthy ? NULL : trouble.text,          //
                     "readings", readings,                              //
                     "lease", json_of_lease(view, now_s),               //
                     "grant", grant,                                    //
                     "jobs", jobs);
}

json_t *json_of_status(const struct listener *listener, double now_s)
{
    json_t *gpus = json_array();
    struct gpu_view view;

    for (int i = 0; i < listener->gpu_count; i++) {
        gpu_state_copy_view(&listener->gpus[i], &view);
        json_array_append_new(gpus, json_of_gpu(listener->context, &view, now_s));
    }
    return json_pack("{ss so? so}", "basis", daemon_basis(listener->context), "site",
                     json_of_membership(listener), "by_gpu", gpus);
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
    else if (owner.slurm_id)
        text_format(name, JOB_NAME_SIZE, "slurm:%ld", owner.slurm_id);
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
    while (at < report->job_count && strcmp(report->jobs[at].name, job.name) != 0)
        at++;
    if (at == report->job_count)
        report->jobs[report->job_count++] = job;
    job_claims_merge(&report->jobs[at].claims, &view->work.lease.claims);
    return at;
}

/* The permit counts too, since the worker may not have seen it yet. */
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
    };
    return true;
}
