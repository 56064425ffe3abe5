#include "site/job_list.h"

#include <math.h>

#include "base/text.h"

#define SETTLING_S 4 /* from the last report before a pause until readings show only the pause */

struct builder {
    struct job_list *list;
    const struct site *site;
    struct job_gpu *free_member;
    double now_s;
};

/* The innermost limit that holds both of these. A limit comes after all those that hold it. */
static int find_common_limit(const struct site *site, int a, int b)
{
    while (a != b)
        if (a > b)
            a = site->limits[a].parent;
        else
            b = site->limits[b].parent;
    return a;
}

static const char *copy_pod(struct job_list *list, const struct node_job *listed)
{
    const char *pod =
        listed && *listed->pod ? CLONE(&list->arena, listed->pod, POD_NAME_SIZE) : NULL;

    return pod ? pod : "";
}

/* `listed` is NULL for a node's idle GPUs. No daemon gives a job a name with a blank. */
static struct site_job *find_job(struct builder *builder, int node, const struct node_job *listed)
{
    struct job_list *list = builder->list;
    char idle_name[NODE_NAME_SIZE + 8];

    if (!listed)
        text_format(idle_name, sizeof idle_name, "idle on %s", builder->site->names.items[node]);
    int at = names_add(&list->names, listed ? listed->name : idle_name);
    if (at < 0)
        return NULL;

    struct site_job *job = &list->jobs[at];
    if (!job->name)
        *job = (struct site_job){.name = list->names.items[at],
                                 .pod = copy_pod(list, listed),
                                 .idle = !listed,
                                 .limit = builder->site->nodes[node].limit,
                                 .top_w = GPU_MAX_W,
                                 .held_w = GPU_MAX_W};
    if (listed)
        job_claims_merge(&job->claims, &listed->claims);
    job->limit = find_common_limit(builder->site, job->limit, builder->site->nodes[node].limit);
    return job;
}

static void add_gpu(struct builder *builder, struct site_job *job, const struct node_state *state,
                    int node, int gpu)
{
    const struct node_gpu *reported = &state->report.gpus[gpu];

    *builder->free_member = (struct job_gpu){node, gpu, job->members};
    job->members = builder->free_member++;
    job->gpus++;
    job->least_w = max_int(job->least_w, reported->least_w);
    job->top_w = min_int(job->top_w, reported->top_w);
    job->held_w = min_int(job->held_w, state->gpus[gpu].granted_w);
    job->demand_w = max_int(job->demand_w, state->gpus[gpu].demand.limit_w);
    job->ran_lately |= builder->now_s - state->gpus[gpu].ran_s < SETTLING_S;
    if (state->gpus[gpu].asked_s > 0)
        job->asked_for_s = greater(job->asked_for_s, builder->now_s - state->gpus[gpu].asked_s);
    job->power_w += (reported->power_w - job->power_w) / job->gpus;
}

/* Returns the sum of the bounds of the GPUs that it lists, or NAN if memory runs out. */
static double add_node(struct builder *builder, const struct node_state *state, int node)
{
    const struct node_report *report = &state->report;
    struct site_job *jobs[1 + NODE_GPUS_MAX] = {0};
    double listed_w = 0;

    for (int gpu = 0; gpu < report->gpu_count; gpu++) {
        int listed = report->gpus[gpu].job;
        struct site_job **job = &jobs[1 + listed];

        if (report->gpus[gpu].stuck)
            continue;
        if (!*job)
            *job = find_job(builder, node, listed < 0 ? NULL : &report->jobs[listed]);
        if (!*job)
            return NAN;
        add_gpu(builder, *job, state, node, gpu);
        listed_w += state->bounds.bound_w[gpu];
    }
    return listed_w;
}

bool job_list_build(struct job_list *list, const struct job_sources *sources, struct error *error)
{
    const struct site *site = sources->site;
    const struct job_terms *terms = sources->terms;
    const struct node_state *states = sources->states;
    const bool *movable = sources->movable;
    size_t most_jobs = 0, most_gpus = 0;

    for (int node = 0; node < site->names.count; node++) {
        most_jobs += movable[node] ? states[node].report.job_count + 1 : 0;
        most_gpus += movable[node] ? states[node].report.gpu_count : 0;
    }
    *list = (struct job_list){0};
    list->jobs = NEW(&list->arena, struct site_job, most_jobs);
    list->fixed_w = CLONE(&list->arena, sources->other_w, site->limit_count);
    struct builder builder = {list, site, NEW(&list->arena, struct job_gpu, most_gpus),
                              sources->now_s};
    if (list->arena.failed)
        return fail_memory(error);

    for (int node = 0; node < site->names.count; node++) {
        double listed_w = movable[node] ? add_node(&builder, &states[node], node) : 0;
        double bound_w = node_bound_w(&states[node], site->nodes[node].safe_w);

        if (isnan(listed_w))
            return fail_memory(error);
        FOR_LIMITS_OF_NODE(site, node, i)
            list->fixed_w[i] += bound_w - listed_w;
    }
    for (struct site_job *job = list->jobs; job < list->jobs + list->names.count; job++) {
        int term = names_find(&terms->names, job->name);

        job->top_w = max_int(job->top_w, job->least_w);
        job->demand_w = (int)clamp(job->demand_w, job->least_w, job->top_w);
        job->held_w = (int)clamp(job->held_w, job->least_w, job->top_w);
        job->term = term < 0 ? (struct job_term){.weight = 1} : terms->items[term];
        job->curve = demand_curve(&job->claims, job->least_w, job->demand_w, job->points);
    }
    return true;
}

void job_list_free(struct job_list *list)
{
    arena_free(&list->arena);
    names_free(&list->names);
    *list = (struct job_list){0};
}

void job_add_load(const struct site_job *job, const struct site *site, double each_w,
                  double *loads_w)
{
    for (const struct job_gpu *member = job->members; member; member = member->next)
        FOR_LIMITS_OF_NODE(site, member->node, i)
            loads_w[i] += each_w;
}

bool job_fits(const struct site_job *job, const struct site *site, const double *loads_w,
              const double *limits_w)
{
    for (const struct job_gpu *member = job->members; member; member = member->next)
        FOR_LIMITS_OF_NODE(site, member->node, i)
            if (!power_fits(loads_w[i], limits_w[i]))
                return false;
    return true;
}

static double lost_gpu_s(const struct ended_job *job)
{
    return job->gpus * job->loss.lost_s;
}

static void add_ended(struct ended_jobs *ended, const struct site_job *job)
{
    struct ended_job leaving = {"", job->gpus, !job->claims.point_count, job->loss};
    struct ended_job *least = ended->items;

    TEXT_COPY(leaving.name, job->name);
    if (ended->count < ENDED_JOBS_MAX) {
        ended->items[ended->count++] = leaving;
        return;
    }
    for (int i = 1; i < ENDED_JOBS_MAX; i++)
        if (lost_gpu_s(&ended->items[i]) < lost_gpu_s(least))
            least = &ended->items[i];
    if (lost_gpu_s(least) < lost_gpu_s(&leaving))
        *least = leaving;
}

void throughput_loss_carry(const struct job_list *from, struct job_list *to,
                           struct ended_jobs *ended)
{
    for (int i = ended->count - 1; i >= 0; i--) {
        int at = names_find(&to->names, ended->items[i].name);

        if (at >= 0) {
            to->jobs[at].loss = ended->items[i].loss;
            ended->items[i] = ended->items[--ended->count];
        }
    }
    for (int i = 0; i < from->names.count; i++) {
        const struct site_job *job = &from->jobs[i];
        int at = names_find(&to->names, job->name);

        if (at >= 0)
            to->jobs[at].loss = job->loss;
        else if (!job->idle && job->loss.lost_s > 0)
            add_ended(ended, job);
    }
}

double job_limit_w(const struct site_job *job, const struct node_state *states, bool observing)
{
    int limit_w = observing ? job->share_w : job->top_w;

    for (const struct job_gpu *member = job->members; member && !observing; member = member->next)
        limit_w = min_int(limit_w, states[member->node].report.gpus[member->gpu].ceiling_w);
    return limit_w;
}

void job_add_loss(const struct site_job *job, const struct node_state *states, bool observing,
                  bool in_event, double seconds, struct throughput_loss *loss)
{
    bool paused = observing ? job->pause : job->claims.paused;
    double lost = paused ? 1 : 1 - job_throughput(job, job_limit_w(job, states, observing));

    loss->seen_s += seconds;
    loss->lost_s += lost * seconds;
    loss->event_s += in_event ? lost * seconds : 0;
    if (observing)
        loss->excess_j += job->gpus * fmax(job->power_w - job->share_w, 0) * seconds;
}

void throughput_loss_add(struct job_list *list, const struct node_state *states, bool observing,
                         bool in_event, double seconds)
{
    for (struct site_job *job = list->jobs; job < list->jobs + list->names.count; job++)
        job_add_loss(job, states, observing, in_event, seconds, &job->loss);
}
