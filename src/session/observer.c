#include "session/observer.h"

#include <math.h>

#include "session/energy_control.h"

enum { WARM_UP_STEPS = 2, LEAST_STEPS = 3, ENOUGH_STEPS = 12, RENEWAL_FACTOR = 4 };

#define ENOUGH_S 10
#define LONG_STEP 1.5 /* times the usual one */

static void drop_graph(struct observer *observer)
{
    arena_free(&observer->arena);
    observer->has_graph = false;
    observer->mismatches = 0;
    observer->late_sizes = (struct tally){0};
    observer->job = (struct observed_job){0};
    observer->forecast_steps = 0;
}

void observer_free(struct observer *observer)
{
    drop_graph(observer);
    rank_table_free(&observer->table);
    *observer = (struct observer){.waited = observer->waited};
}

void observer_add_report(struct observer *observer, const struct rank_table *ranks,
                         const struct link *link, const struct step_report *report)
{
    struct step_report copy = *report;
    bool whole = true;

    if (observer->outdated) {
        observer_free(observer);
        rank_table_copy_present(ranks, &observer->table);
        observer->partial = observer->table.size < ranks->size;
        for (int i = 0; i < observer->table.size; i++)
            observer->shares_gpus |=
                rank_table_shares_gpu(&observer->table, &observer->table.ranks[i]);
    }
    struct job_rank *rank = rank_table_find(&observer->table, link);
    if (!rank)
        return;
    copy.ops = (struct op_list){0};
    for (int i = 0; whole && i < report->ops.count; i++)
        whole = op_list_add(&copy.ops, report->ops.items[i]);
    if (!whole)
        copy.ops.count = 0;
    job_rank_add_report(rank, &copy);
}

static bool adopt_graph(struct observer *observer, bool as_found)
{
    struct rank_table *table = &observer->table;
    const struct gpu_facts *gpu = &table->ranks[0].hello.gpu;
    struct arena *arena = &observer->arena;
    struct graph *graph = &observer->graph;
    struct error unused;

    drop_graph(observer);
    if (!rank_table_build_graph(table, arena, graph, &unused))
        return false;
    observer->replicas = NEW(arena, struct step, table->replicas);
    observer->parts = NEW(arena, struct step_parts, table->replicas);
    observer->gaps_s = graph_is_loop(graph) ? NEW(arena, struct window, graph->count) : NULL;
    for (int i = 0; observer->parts && i < table->replicas; i++)
        observer->parts[i] = step_parts_create(graph, arena);
    observer->job = (struct observed_job){graph,
                                          {gpu->clock_count, gpu->core_mhz},
                                          table->replicas,
                                          .partial = observer->partial,
                                          .forecasts = as_found};
    observer->has_graph = observed_job_create(&observer->job, arena, &unused);
    return observer->has_graph;
}

static bool has_late_sizes(const struct step_report *report)
{
    double tokens = 0;

    for (int i = 0; i < report->ops.count; i++)
        tokens +=
            report->ops.items[i].op.pass == FORWARD ? report->ops.items[i].load.size.tokens : 0;
    return report->early_tokens < tokens;
}

/* Returns whether the step is like those that the graph was built for. */
static bool read_replicas(struct observer *observer)
{
    struct rank_table *table = &observer->table;

    if (!observer->has_graph || !rank_table_step_follows(table, &observer->graph))
        return false;
    for (int i = 0; i < table->replicas; i++)
        observer->replicas[i] =
            rank_table_read_step(table, &observer->graph, i, observer->parts[i]);
    if (observer->gaps_s)
        steps_close_gaps(&observer->graph, observer->parts, table->replicas, observer->gaps_s);
    return observed_job_accepts(&observer->job, observer->replicas);
}

/* Like `run`, it takes each step as one operation once a loop's passes have kept changing. */
static bool flattens(const struct observer *observer)
{
    return !observer->staged && observer->loop_changes == LOOP_CHANGES_MAX;
}

static void observe_replicas(struct observer *observer)
{
    const struct rank_table *table = &observer->table;
    struct observed_job *job = &observer->job;
    struct error unused;

    tally_add(&observer->late_sizes, has_late_sizes(table->ranks[0].reports));
    job->sizes_late = observer->late_sizes.mean > 0.5;
    if (!observed_job_add(job, observer->replicas, &unused)) {
        drop_graph(observer);
        return;
    }
    for (const struct job_rank *rank = table->ranks; rank < table->ranks + table->size; rank++)
        if (!rank->remote && !flattens(observer)) {
            observer->waited.ranks_s += job->waited_s[rank->replica];
            observer->waited.pipeline_s +=
                job->bubbles_s[rank->replica * job->graph->ranks + rank->role];
        }
    observed_job_clear_waits(job);
}

static double busy_s(const struct op_list *ops)
{
    double sum_s = 0;

    for (int i = 0; i < ops->count; i++)
        sum_s += ops->items[i].time_s;
    return sum_s;
}

/*
 * For some stages of a pipeline. Before a rank's first pass and after its last, each earlier stage
 * is taken to run one like it.
 */
static void estimate_bubbles(struct observer *observer)
{
    const struct rank_table *table = &observer->table;
    const struct job_rank *first = table->ranks;

    for (const struct job_rank *rank = first; rank < table->ranks + table->size; rank++)
        if (rank->reports->ops.items->op.stage < first->reports->ops.items->op.stage)
            first = rank;

    const struct op_list *ops = &first->reports->ops;
    double earlier_s =
        ops->items->op.stage * (ops->items->time_s + ops->items[ops->count - 1].time_s);
    double span_s = lesser(first->reports->span_s + earlier_s, first->reports->time_s);
    for (const struct job_rank *rank = table->ranks; rank < table->ranks + table->size; rank++)
        observer->waited.pipeline_s +=
            rank->remote ? 0 : greater(span_s - busy_s(&rank->reports->ops), 0);
}

/* From the end of a loop's last pass until its optimizer starts; NAN without both. */
static double last_gap_s(const struct op_list *ops)
{
    const struct op_entry *last = &ops->items[ops->count - 1];

    return ops->count > 1 && last->op.pass == OPTIMIZER
               ? last->start_s - last[-1].start_s - last[-1].time_s
               : NAN;
}

/* For a loop's step that follows no graph, which still shows the wait before its optimizer. */
static void add_last_gaps(struct observer *observer)
{
    const struct rank_table *table = &observer->table;
    double least_s = INFINITY;

    if (table->ranks->reports->time_s > LONG_STEP * window_median(&observer->steps_s, WINDOW_SIZE))
        return;
    for (int i = 0; i < table->size; i++)
        least_s = fmin(least_s, last_gap_s(&table->ranks[i].reports->ops));
    for (const struct job_rank *rank = table->ranks; rank < table->ranks + table->size; rank++)
        observer->waited.ranks_s +=
            rank->remote ? 0 : fmax(last_gap_s(&rank->reports->ops) - least_s, 0);
}

/* A pipeline's first stage looks like a loop, but for the forward passes that it starts with. */
static bool is_first_stage(const struct observer *observer)
{
    const struct op_list *ops = &observer->table.ranks->reports->ops;

    return observer->partial && ops->count > 1 && ops->items[1].op.pass == FORWARD;
}

/* Returns whether the step follows the graph, which is built again as `run` would build it. */
static bool match_step(struct observer *observer, bool as_found)
{
    struct rank_table *table = &observer->table;

    if (!observer->staged && observer->loop_changes < LOOP_CHANGES_MAX) {
        bool follows = observer->has_graph && rank_table_step_follows(table, &observer->graph);

        observer->loop_changes = (int)clamp(
            observer->loop_changes + (follows ? -1 : MISMATCH_WEIGHT), 0, LOOP_CHANGES_MAX);
    }
    bool fits = read_replicas(observer);
    observer->mismatches = max_int(observer->mismatches + (fits ? -1 : MISMATCH_WEIGHT), 0);
    if (observer->has_graph && observer->mismatches < MISMATCHES_MAX)
        return fits;
    return adopt_graph(observer, as_found) && read_replicas(observer);
}

static void take_step(struct observer *observer, bool as_found)
{
    struct rank_table *table = &observer->table;
    enum shape shape = rank_table_step_shape(table);

    if (++observer->steps <= WARM_UP_STEPS || shape == SHAPE_BROKEN ||
        (shape == SHAPE_UNMARKED && observer->staged))
        return;
    observer->staged = shape == SHAPE_PIPELINE || is_first_stage(observer);
    window_add(&observer->steps_s, table->ranks->reports->time_s);
    if (flattens(observer)) {
        add_last_gaps(observer);
        rank_table_flatten_step(table);
    }
    if (observer->staged == (shape == SHAPE_PIPELINE) && match_step(observer, as_found))
        observe_replicas(observer);
    else if (observer->staged)
        estimate_bubbles(observer);
    else
        add_last_gaps(observer);
}

/* Where ranks share a GPU, it works for one while another waits, so no wait counts. */
void observer_update(struct observer *observer, bool as_found)
{
    struct waited before = observer->waited;

    if (observer->has_graph && observer->job.forecasts != as_found)
        drop_graph(observer);
    for (; rank_table_has_step(&observer->table); rank_table_drop_step(&observer->table))
        take_step(observer, as_found);
    if (observer->shares_gpus)
        observer->waited = before;
}

/*
 * A pipeline is slow to plan, and its first steps say all there is. A loop's batches go on adding
 * to the picture. One that is too short for any forecast is not worth a warning.
 */
bool observer_forecast_is_due(const struct observer *observer, bool job_ended)
{
    const struct observed_job *job = &observer->job;
    const struct step_stats *baseline = &job->learning.baseline;
    long steps = observer->has_graph ? step_stats_steps(baseline) : 0;

    if (observer->forecast_steps)
        return !observer->staged &&
               job->steps > (job_ended ? 1 : RENEWAL_FACTOR) * observer->forecast_steps;
    if (job_ended && !observer->has_forecast)
        return observer->staged || steps >= LEAST_STEPS;
    return steps >= ENOUGH_STEPS && (double)job->steps * step_stats_step_s(baseline) >= ENOUGH_S;
}

/* Waiting for a rank elsewhere looks like work, unless it lies before the optimizer. */
static bool misses_other_nodes(const struct observer *observer)
{
    const struct loop_work *loop = &observer->job.loop;

    if (observer->staged)
        return observer->job.steps == 0;
    return waits_anywhere(&loop->sizes.waits) || (loop->unexplained && observer->table.size == 1);
}

static bool check_forecastable(const struct observer *observer, struct error *error)
{
    if (observer->shares_gpus)
        return fail(error, "several ranks share a GPU");
    if (observer->partial && misses_other_nodes(observer))
        return fail(error, "that depends on its ranks on other nodes (wattshed run hears from all, "
                           "and gives one even without privilege)");
    if (!observer->has_graph || step_stats_steps(&observer->job.learning.baseline) < LEAST_STEPS)
        return fail(error, "too few of its steps were alike");
    return observer->job.offered.count > 1 || fail(error, "its GPUs list no choice of clocks");
}

bool observer_forecast(struct observer *observer, struct saving_forecast *forecast,
                       struct error *error)
{
    observer->forecast_steps = observer->job.steps + 1;
    observer->has_forecast = true;
    forecast->partial = observer->partial;
    return check_forecastable(observer, error) &&
           forecast_saving(&observer->job, observer->table.ranks[0].hello.gpu.name, forecast,
                           error);
}
