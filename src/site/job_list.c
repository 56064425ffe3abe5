#include "site/job_list.h"

#include <math.h>

#include "base/text.h"

struct caller {
    struct roll *roll;
    const struct site *site;
    struct seat *free_seat;
};

/* `listed` is NULL for a node's idle GPUs. No daemon gives a job a name with a blank. */
static struct site_job *find_job(struct caller *caller, int node, const struct node_job *listed)
{
    struct roll *roll = caller->roll;
    char idle_name[NODE_NAME_SIZE + 8];

    if (!listed)
        text_format(idle_name, sizeof idle_name, "idle on %s", caller->site->names.items[node]);
    int at = names_add(&roll->names, listed ? listed->name : idle_name);
    if (at < 0)
        return NULL;

    struct site_job *job = &roll->jobs[at];
    if (!job->name)
        *job = (struct site_job){.name = roll->names.items[at],
                                 .idle = !listed,
                                 .limit = caller->site->nodes[node].limit,
                                 .top_w = GPU_MAX_W,
                                 .held_w = GPU_MAX_W};
    if (listed)
        job_claims_merge(&job->claims, &listed->claims);
    job->limit = site_common_limit(caller->site, job->limit, caller->site->nodes[node].limit);
    return job;
}

static void seat_gpu(struct caller *caller, struct site_job *job, const struct tab *tab, int node,
                     int gpu)
{
    const struct node_gpu *reported = &tab->report.gpus[gpu];

    *caller->free_seat = (struct seat){node, gpu, job->seats};
    job->seats = caller->free_seat++;
    job->gpus++;
    job->least_w = max_int(job->least_w, reported->least_w);
    job->top_w = min_int(job->top_w, reported->top_w);
    job->held_w = min_int(job->held_w, tab->gpus[gpu].granted_w);
    job->demand_w = max_int(job->demand_w, tab->gpus[gpu].demand.limit_w);
    job->power_w += (reported->power_w - job->power_w) / job->gpus;
}

/* Returns the part of the node's bound that has found a seat, or NAN without memory. */
static double seat_node(struct caller *caller, const struct tab *tab, int node)
{
    const struct node_report *report = &tab->report;
    struct site_job *jobs[1 + NODE_GPUS_MAX] = {0};
    double seated_w = 0;

    for (int gpu = 0; gpu < report->gpu_count; gpu++) {
        int listed = report->gpus[gpu].job;
        struct site_job **job = &jobs[1 + listed];

        if (report->gpus[gpu].stuck)
            continue;
        if (!*job)
            *job = find_job(caller, node, listed < 0 ? NULL : &report->jobs[listed]);
        if (!*job)
            return NAN;
        seat_gpu(caller, *job, tab, node, gpu);
        seated_w += tab->bounds.bound_w[gpu];
    }
    return seated_w;
}

bool roll_call(struct roll *roll, const struct site *site, const struct tab *tabs,
               const bool *movable, const struct job_terms *terms, struct error *error)
{
    size_t most_jobs = 0, most_seats = 0;

    for (int node = 0; node < site->names.count; node++) {
        most_jobs += movable[node] ? tabs[node].report.job_count + 1 : 0;
        most_seats += movable[node] ? tabs[node].report.gpu_count : 0;
    }
    *roll = (struct roll){0};
    roll->jobs = NEW(&roll->arena, struct site_job, most_jobs);
    roll->fixed_w = NEW(&roll->arena, double, site->limit_count);
    struct caller caller = {roll, site, NEW(&roll->arena, struct seat, most_seats)};
    if (roll->arena.failed)
        return fail_memory(error);

    roll->fixed_w[SITE] = site->other_w;
    for (int node = 0; node < site->names.count; node++) {
        double seated_w = movable[node] ? seat_node(&caller, &tabs[node], node) : 0;
        double bound_w = tab_bound_w(&tabs[node], site->nodes[node].safe_w);

        if (isnan(seated_w))
            return fail_memory(error);
        FOR_LIMITS_OF_NODE(site, node, i)
            roll->fixed_w[i] += site->nodes[node].other_w + bound_w - seated_w;
    }
    for (struct site_job *job = roll->jobs; job < roll->jobs + roll->names.count; job++) {
        job->top_w = max_int(job->top_w, job->least_w);
        job->demand_w = (int)clamp(job->demand_w, job->least_w, job->top_w);
        job->held_w = (int)clamp(job->held_w, job->least_w, job->top_w);
        job->term = job_terms_find(terms, job->name);
        job->curve = demand_curve(&job->claims, job->least_w, job->demand_w, job->points);
    }
    return true;
}

void roll_free(struct roll *roll)
{
    arena_free(&roll->arena);
    names_free(&roll->names);
    *roll = (struct roll){0};
}

void job_charge(const struct site_job *job, const struct site *site, double each_w, double *loads_w)
{
    for (const struct seat *seat = job->seats; seat; seat = seat->next)
        FOR_LIMITS_OF_NODE(site, seat->node, i)
            loads_w[i] += each_w;
}

bool job_fits(const struct site_job *job, const struct site *site, const double *loads_w,
              const double *limits_w)
{
    for (const struct seat *seat = job->seats; seat; seat = seat->next)
        FOR_LIMITS_OF_NODE(site, seat->node, i)
            if (!power_fits(loads_w[i], limits_w[i]))
                return false;
    return true;
}
