#include "daemon/node_report.h"

#include <math.h>

#include "base/text.h"

/* What a GPU counts for if the driver has never said what it can take. */
enum { UNKNOWN_GPU_W = 1500 };

/* Fails if there is none. Of jobs that share a GPU, the first stands for all. */
static bool name_job(const struct gpu_view *view, const char *node, char name[static JOB_NAME_SIZE])
{
    enum { NODE_ROOM = JOB_NAME_SIZE - sizeof ":4294967295" };
    const struct tenure *tenure = &view->work.tenure;
    const struct tenants *tenants = &view->tenants;
    struct owner owner = tenants->count ? tenants->first : tenure->owner;
    bool is_seen = tenants->count || tenure->held;

    if (!is_seen && !*tenants->doubt.text)
        return false;
    if (view->billing.booked)
        text_format(name, JOB_NAME_SIZE, "slurm:%ld", view->billing.bills[0].owner.slurm_id);
    else if (!is_seen)
        text_format(name, JOB_NAME_SIZE, "%.*s:unknown", NODE_ROOM, node);
    else if (owner.slurm_id)
        text_format(name, JOB_NAME_SIZE, "slurm:%ld", owner.slurm_id);
    else if (*tenure->run)
        text_format(name, JOB_NAME_SIZE, "run:%u:%s", tenure->owner.user, tenure->run);
    else if (*tenants->pod.uid)
        text_format(name, JOB_NAME_SIZE, "pod:%s", tenants->pod.uid);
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
    job_claims_merge(&report->jobs[at].claims, &view->work.tenure.claims);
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
                             permit_limit_w(&view->permit, now_s)),
        .power_w = fresh ? readings->counter.latest.power_w : NAN,
        .pressing = fresh && readings->capped_s >= fmin(reported_s, readings->counter.latest.at_s),
        .stuck = !cap->top_w || *cap->stuck.text || view_is_stalled(view, now_s),
    };
    return true;
}
