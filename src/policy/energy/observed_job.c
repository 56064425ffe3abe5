#include "policy/energy/observed_job.h"

#include <math.h>
#include <string.h>

enum { USUAL_STEPS = 15, RESTARTS_MAX = 3 };

#define LONG_PAUSE 0.2 /* of a usual step */
#define WARMED_UP 0.1  /* by which a step is quicker than those before it */
#define EXPLAINED 0.9  /* of its span, by the passes of a pipeline that has all its stages */
#define HIGH_WATER                                                                \
    1.4 /* in deviations: the largest of the few loads that a replica is paced by \
         */
#define LOAD_STEP 0.005

bool observed_job_create(struct observed_job *job, struct arena *arena, struct error *error)
{
    const struct graph *graph = job->graph;

    job->arena = arena;
    job->waited_s = NEW(arena, double, job->replicas);
    job->bubbles_s = NEW(arena, double, (size_t)job->replicas *(size_t)graph->ranks);
    job->parts = step_parts_create(graph, arena);
    job->finish_s = NEW(arena, double, graph->count);
    job->ends_s = NEW(arena, double, job->replicas);
    job->slowed = NEW(arena, bool, job->replicas);
    job->arrivals_s = NEW(arena, struct tally, job->replicas);
    job->slacks = NEW(arena, struct slack, SLACKS_KEPT);
    return merger_create(graph, job->replicas, arena, &job->merger, error) &&
           learning_create(graph, job->offered, arena, &job->learning, error) &&
           (!graph_is_loop(graph) ||
            loop_work_create(graph, job->replicas, job->partial, arena, &job->loop, error));
}

/* The first stages of a longer pipeline form a graph too, but wait for more than it explains. */
bool observed_job_accepts(struct observed_job *job, const struct step *steps)
{
    if (graph_is_loop(job->graph))
        return loop_work_accepts(&job->loop, steps);
    return !job->partial ||
           graph_run(job->graph, steps->op_s, 0, job->finish_s) > EXPLAINED * steps->span_s;
}

/* The part of a step in which a pause would lie. A loop's first pass opens as the step before ends.
 */
static double find_pause_s(const struct graph *graph, const struct step *step)
{
    int last = graph->count - 1;

    if (!graph_is_loop(graph))
        return step->ranks->time_s - step->span_s;
    return step->ranks->time_s - (step->start_s[last] + step->op_s[last]) +
           (step->start_s[0] + step->op_s[0]);
}

/* What that part grows with if nothing pauses: the first microbatch's other pass, or its size. */
static double find_pace(const struct graph *graph, const struct step *step)
{
    if (!graph_is_loop(graph))
        return step->span_s;
    return graph_last_pass(graph) > 0 ? step->op_s[1] : greater(step->loads->size.tokens, 1);
}

/* A long batch or a low clock lengthens all of a step, and a pause only one part. */
static bool holds_pause(struct observed_job *job, const struct step *steps)
{
    double pause_s = 0, pace = 1e-9;

    for (int i = 0; i < job->replicas; i++) {
        pause_s = fmax(pause_s, find_pause_s(job->graph, &steps[i]));
        pace = fmax(pace, find_pace(job->graph, &steps[i]));
    }
    window_add(&job->steps_s, steps->ranks->time_s);
    window_add(&job->pauses_s, pause_s);
    window_add(&job->pause_shares, pause_s / pace);

    double usual_s = greater(window_median(&job->pauses_s, USUAL_STEPS),
                             window_median(&job->pause_shares, USUAL_STEPS) * pace);
    return pause_s > usual_s + LONG_PAUSE * window_median(&job->steps_s, USUAL_STEPS);
}

/* The heaviest replica's operations, as they would be at the reference size. */
static struct step scale_step(const struct observed_job *job, const struct step *steps,
                              struct step merged)
{
    const struct size_model *sizes = &job->loop.sizes;
    double time_s = 0;

    for (int op = 0; op < job->graph->count; op++) {
        job->parts.op_s[op] = loop_work_s(&job->loop, sizes->heaviest[op], op) /
                              size_model_scale(sizes, steps, sizes->heaviest[op], op);
        time_s += job->parts.op_s[op];
    }
    *job->parts.ranks = *merged.ranks;
    job->parts.ranks->time_s = merged.span_s = time_s;
    merged.op_s = job->parts.op_s;
    merged.ranks = job->parts.ranks;
    return merged;
}

/* Like the tuner, it takes only so many steps, and starts again while the job is warming up. */
static void add_to_baseline(struct observed_job *job, const struct step *steps)
{
    struct learning *learning = &job->learning;

    if (step_stats_steps(&learning->baseline) == NOISY_BASELINE_STEPS)
        return;

    struct step step = merger_merge(&job->merger, steps, job->slowed);
    if (job->loop.varies)
        step = scale_step(job, steps, step);
    if (learning_excuses(learning, &learning->baseline, &step))
        return;
    if (job->restarts < RESTARTS_MAX && learning_is_quicker(learning, &step, WARMED_UP)) {
        job->restarts++;
        step_stats_clear(&learning->baseline);
    }
    step_stats_add(&learning->baseline, &step);
    for (int i = 0; i < job->replicas; i++) {
        graph_run(job->graph, steps[i].op_s, 0, job->finish_s);
        tally_add(&job->arrivals_s[i], arrival_of(job->graph, job->finish_s));
    }
}

static double sum_work_s(const struct loop_work *loop, int replica, int first, int end)
{
    double work_s = 0;

    for (int op = first; op < end; op++)
        work_s += loop_work_s(loop, replica, op);
    return work_s;
}

/* The first operation from which a replica knows all its work in an interval. */
static int find_first_known(const struct observed_job *job, int first, int end)
{
    bool by_forward = job->loop.sizes.waits.by_forward;

    for (int op = end - 1; op >= first && (by_forward || job->sizes_late); op--)
        if (job->graph->ops[op].pass == FORWARD)
            return op + by_forward;
    return first;
}

/* Keeps each with the same chance, however many there are. */
static void keep_slack(struct observed_job *job, struct slack slack)
{
    uint64_t seen = (uint64_t)job->slacks_seen++;
    uint64_t at = seen < SLACKS_KEPT ? seen : random_bits(&job->random) % (seen + 1);

    if (at < SLACKS_KEPT)
        job->slacks[at] = slack;
}

/* No rank is slowed in a job that waits inside passes and has no sizes to go by. */
static void add_interval(struct observed_job *job, int first, int end)
{
    const struct loop_work *loop = &job->loop;
    bool usable = !(loop->sizes.waits.by_forward && waits_anywhere(&loop->sizes.waits));
    int known = find_first_known(job, first, end);
    double longest_s = 0;

    for (int i = 0; i < job->replicas; i++)
        longest_s = greater(longest_s, sum_work_s(loop, i, first, end));
    longest_s += end > graph_last_pass(job->graph) ? loop->outside_s : 0;
    job->rest_s -= job->replicas * longest_s;
    for (int i = 0; i < job->replicas; i++) {
        double work_s = sum_work_s(loop, i, first, end);

        job->work_s += work_s;
        job->spare_s += longest_s - work_s;
        keep_slack(job, (struct slack){work_s, usable * (longest_s - work_s),
                                       sum_work_s(loop, i, first, known), first == 0});
    }
}

static void add_loop_step(struct observed_job *job, const struct step *steps)
{
    double waited_s = 0;

    for (int i = 0; i < job->replicas; i++) {
        job->waited_s[i] += job->loop.wait_s[i];
        waited_s += job->loop.wait_s[i];
    }
    if (!job->forecasts)
        return;
    tally_add(&job->wait_shares, waited_s / steps->ranks->time_s);
    job->rest_s += job->replicas * steps->ranks->time_s;
    for (int first = 0, op = 0; op <= graph_last_pass(job->graph); op++)
        if (size_model_ends_interval(&job->loop.sizes, op)) {
            add_interval(job, first, op + 1);
            first = op + 1;
        }
    add_to_baseline(job, steps);
}

/* Bubbles are what the schedule makes of the passes' times, so they hold no transfer or input. */
static void add_pipeline_step(struct observed_job *job, const struct step *steps)
{
    const struct graph *graph = job->graph;
    double last_s = 0;

    for (int i = 0; i < job->replicas; i++) {
        job->ends_s[i] = graph_run(graph, steps[i].op_s, 0, job->finish_s);
        last_s = greater(last_s, job->ends_s[i]);
        for (int rank = 0; rank < graph->ranks; rank++)
            job->bubbles_s[i * graph->ranks + rank] +=
                job->ends_s[i] - step_busy_s(graph, &steps[i], rank);
    }
    for (int i = 0; i < job->replicas; i++)
        job->waited_s[i] += last_s - job->ends_s[i];
    if (job->forecasts)
        add_to_baseline(job, steps);
}

bool observed_job_add(struct observed_job *job, const struct step *steps, struct error *error)
{
    if (holds_pause(job, steps))
        return true;
    job->steps++;
    if (!graph_is_loop(job->graph)) {
        add_pipeline_step(job, steps);
        return true;
    }
    if (!loop_work_add(&job->loop, steps, job->arena, error))
        return false;
    while ((steps = loop_work_next(&job->loop)))
        add_loop_step(job, steps);
    return true;
}

void observed_job_clear_waits(struct observed_job *job)
{
    size_t replicas = (size_t)job->replicas;

    memset(job->waited_s, 0, replicas * sizeof *job->waited_s);
    memset(job->bubbles_s, 0, replicas * (size_t)job->graph->ranks * sizeof *job->bubbles_s);
}

void observed_job_find_light(const struct observed_job *job, struct replica_balance *balance)
{
    double tolerance = merger_tolerance(&job->merger), last_s = 0, *loads = job->ends_s;
    int count = 0;

    for (int i = 0; i < job->replicas; i++)
        last_s = greater(last_s, job->arrivals_s[i].mean);
    for (int i = 0; i < job->replicas; i++) {
        const struct tally *arrival_s = &job->arrivals_s[i];
        double late_s = (arrival_s->mean + HIGH_WATER * tally_deviation(arrival_s)) *
                        (1 + (tolerance - LEAST_TOLERANCE) / 4);
        double load = 1 - (last_s - late_s) / step_stats_step_s(&job->learning.baseline);

        if (late_s * (1 + LEAST_TOLERANCE) < last_s)
            loads[count++] = LOAD_STEP * ceil(load / LOAD_STEP);
    }
    sort_ascending(loads, count);
    balance->light_share = (double)count / job->replicas;
    for (int i = 0; i < LOAD_CLASSES; i++)
        balance->light_loads[i] = count ? loads[(2 * i + 1) * count / (2 * LOAD_CLASSES)] : 1;
}
