#include "session/energy_control.h"

#include <math.h>
#include <string.h>

#include "policy/energy/forecast.h"
#include "session/sensor.h"

/* A rank is missing if it has said nothing while another has trained for so long. */
enum { MISSING_STEPS = 4 };
#define MISSING_S 30

enum { USUAL_STEPS = 5 };

/* Locks do nothing if a GPU runs above them in so many steps. */
enum { IGNORED_LOCKS_MAX = 2 };

/* An order that holds its clock between steps expires after so many usual steps, and so long. */
#define EXPIRY_STEPS 2
#define EXPIRY_S 0.1

#define ROUND_TRIP_S 0.3 /* mostly the energy counter */

void energy_control_say(const struct energy_control *control, const char *text)
{
    if (!control->muted)
        control->say(text);
}

void energy_control_unmute(struct energy_control *control)
{
    if (control->muted && *control->stop_reason)
        control->say(control->stop_reason);
    control->muted = false;
}

void energy_control_stop(struct energy_control *control, const char *reason)
{
    if (*control->stop_reason)
        return;
    text_format(control->stop_reason, sizeof control->stop_reason, "%s: %s",
                control->history.first_planned_step && !control->dry_run ? "stopped saving energy"
                                                                         : "saving nothing",
                reason);
    text_make_printable(control->stop_reason);
    energy_control_say(control, control->stop_reason);
    arbiter_stop(&control->arbiter);
    for (int i = 0; i < control->table->size; i++)
        if (control->table->ranks[i].link)
            link_send(control->table->ranks[i].link, message_of_type(MESSAGE_STOP));
}

void energy_control_stop_regions(struct energy_control *control, const char *reason)
{
    if (*control->no_regions_reason)
        return;
    TEXT_COPY(control->no_regions_reason, *reason ? reason : "kernels cannot be traced");
    text_make_printable(control->no_regions_reason);
    arbiter_stop_regions(&control->arbiter);
    warn(&control->warnings, "carrying on without --kernels: %s", control->no_regions_reason);
}

static bool check_gpus(const struct energy_control *control, struct error *error)
{
    const struct rank_table *table = control->table;
    const struct gpu_facts *first = &table->ranks[0].hello.gpu;

    if (control->no_control_reason)
        return fail(error, "%s", control->no_control_reason);
    for (const struct job_rank *rank = table->ranks; rank < table->ranks + table->size; rank++) {
        if (rank_table_shares_gpu(table, rank))
            return fail(error, "several ranks share %s, and would pull its clock both ways",
                        rank->hello.gpu.uuid);
        if (strcmp(rank->hello.gpu.name, first->name) != 0)
            return fail(error, "the job mixes GPU models (%s and %s)", first->name,
                        rank->hello.gpu.name);
    }
    return first->clock_count > 1 || fail(error, "%s offers no choice of clocks", first->name);
}

void energy_control_add_rank(struct energy_control *control, struct link *link, const char *refusal)
{
    struct error error;

    if (*control->stop_reason)
        link_send(link, message_of_type(MESSAGE_STOP));
    control->new_ranks |= !refusal;
    if (refusal)
        energy_control_stop(control, refusal);
    else if (control->table->present == control->table->size && !check_gpus(control, &error))
        energy_control_stop(control, error.text);
}

void energy_control_take_kernels(struct energy_control *control, const json_t *message)
{
    SCRATCH(scratch);
    struct timing timing;
    struct error error;

    if (read_untraced(message))
        energy_control_stop_regions(control, read_untraced(message));
    else if (read_timing(message, &scratch, &timing) &&
             !arbiter_take_timing(&control->arbiter, &timing, &error))
        energy_control_stop_regions(control, error.text);
}

void energy_control_narrow_clocks(struct energy_control *control, struct job_rank *rank,
                                  const struct gpu_facts *gpu)
{
    if (gpu->clock_count > 1) {
        rank->hello.gpu = *gpu;
        control->new_ranks = true;
    } else {
        energy_control_stop(control, "the operator's range leaves no choice of clocks");
    }
}

static void drop_graph(struct energy_control *control)
{
    arbiter_end(&control->arbiter);
    arena_free(&control->arena);
    control->has_graph = control->new_ranks = false;
    control->mismatches = 0;
    control->recorded = (struct recorded){0};
    control->next_order = 0;
}

static bool adopt_graph(struct energy_control *control, struct error *error)
{
    const struct energy_options *options = &control->options;
    struct rank_table *table = control->table;
    struct arena *arena = &control->arena;
    struct gpu_facts *gpu = &control->gpu;
    struct job_setup job = {
        .graph = &control->graph,
        .gpus = table->size,
        .slowdown = options->slowdown,
        .switch_s = options->switch_s,
        .by_region = options->by_region && !*control->no_regions_reason,
        .new_ranks = control->new_ranks,
        .dry_run = control->dry_run,
        .warnings = &control->warnings,
    };

    drop_graph(control);
    if (!rank_table_build_graph(table, arena, &control->graph, error)) {
        error_prefix(error, "the job's passes do not form a pipeline");
        return false;
    }
    if (!records_find_profile(control, &job.stored, error))
        return false;
    *gpu = table->ranks[0].hello.gpu;
    job.replicas = table->replicas;
    job.core = (struct clocks){gpu->clock_count, gpu->core_mhz};
    job.memory = (struct clocks){
        options->memory_clock ? gpu->memory_count : min_int(gpu->memory_count, 1), gpu->memory_mhz};
    control->replicas = NEW(arena, struct step, job.replicas);
    control->parts = NEW(arena, struct step_parts, job.replicas);
    control->gaps_s = graph_is_loop(job.graph) ? NEW(arena, struct window, job.graph->count) : NULL;
    for (int i = 0; control->parts && i < job.replicas; i++)
        control->parts[i] = step_parts_create(job.graph, arena);
    if (arena->failed)
        return fail_memory(error);
    control->has_graph = arbiter_start(&control->arbiter, job, &control->history, error);
    if (*control->stop_reason)
        arbiter_stop(&control->arbiter);
    return control->has_graph;
}

static void name_step(struct rank_table *table, const char *kind)
{
    for (int i = 0; i < table->size; i++)
        table->ranks[i].kind = kind;
}

static bool observe_step(struct energy_control *control, struct error *error)
{
    for (int i = 0; i < control->table->replicas; i++)
        control->replicas[i] =
            rank_table_read_step(control->table, &control->graph, i, control->parts[i]);
    if (control->gaps_s)
        steps_close_gaps(&control->graph, control->parts, control->table->replicas,
                         control->gaps_s);
    window_add(&control->step_s, control->replicas->ranks->time_s);

    struct finished_step step = {control->replicas, rank_table_step_throttled(control->table),
                                 rank_table_read_region_stats(control->table)};
    bool capped, ok = arbiter_observe(&control->arbiter, step, &capped, error);
    if (capped)
        name_step(control->table, "rationed");
    if (control->arbiter.model.balance.varies && control->options.by_region)
        energy_control_stop_regions(control, "the job's batches vary in size");
    return ok;
}

/* Finds whether this step follows the graph, which is built again if the schedule has changed. */
static bool match_step(struct energy_control *control, bool *follows, struct error *error)
{
    struct rank_table *table = control->table;
    enum shape shape = rank_table_step_shape(table);
    bool known = control->has_graph && !control->new_ranks;
    bool loop = shape == SHAPE_LOOP || shape == SHAPE_UNMARKED;

    *follows = false;
    if (shape == SHAPE_BROKEN ||
        (shape == SHAPE_UNMARKED && known && !graph_is_loop(&control->graph)))
        return true;
    if (loop && control->loop_changes == LOOP_CHANGES_MAX)
        rank_table_flatten_step(table);
    *follows = known && rank_table_step_follows(table, &control->graph);

    int change = *follows ? -1 : MISMATCH_WEIGHT;
    control->mismatches = max_int(control->mismatches + change, 0);
    if (loop && control->loop_changes < LOOP_CHANGES_MAX)
        control->loop_changes = (int)clamp(control->loop_changes + change, 0, LOOP_CHANGES_MAX);
    if (known && control->mismatches < MISMATCHES_MAX)
        return true;
    *follows = adopt_graph(control, error);
    return *follows || (shape == SHAPE_LOOP && !control->arena.failed);
}

static bool check_locks(struct rank_table *table, struct error *error)
{
    for (struct job_rank *rank = table->ranks; rank < table->ranks + table->size; rank++) {
        const struct step_report *report = &rank->reports[0];

        if (!report->locked_mhz || isnan(report->core_mhz))
            continue;
        rank->ignored_locks =
            report->core_mhz > ABOVE_LOCK * report->locked_mhz ? rank->ignored_locks + 1 : 0;
        if (rank->ignored_locks >= IGNORED_LOCKS_MAX)
            return fail(error, LOCK_IGNORED, rank->hello.gpu.uuid, report->core_mhz,
                        report->locked_mhz);
    }
    return true;
}

static void take_step(struct energy_control *control)
{
    struct rank_table *table = control->table;
    struct error error;
    bool paused = rank_table_step_paused(table), follows = false;
    bool ok = paused || control->resuming || match_step(control, &follows, &error);

    control->resuming = paused;
    control->steps++;
    for (struct job_rank *rank = table->ranks; rank < table->ranks + table->size; rank++)
        rank->kind =
            follows ? arbiter_name_order(&control->arbiter, rank->reports[0].order) : "other";
    if (paused)
        name_step(table, "paused");
    if (follows)
        ok = observe_step(control, &error);
    else if (control->has_graph)
        ok = arbiter_observe_other(&control->arbiter, table->ranks[0].reports[0].step, &error);
    if (!ok || !(control->dry_run || check_locks(table, &error)))
        energy_control_stop(control, error.text);
    records_add_step(control);
}

static bool check_all_ranks_joined(const struct rank_table *table, struct error *error)
{
    int joined = 0;

    for (int i = 0; i < table->size; i++)
        joined += table->ranks[i].hello.ranks > 0;
    return joined == table->size ||
           fail(error,
                "only %d of the job's %d ranks have reported (every node needs "
                "wattshed run, and a C job on several an all_gather)",
                joined, table->size);
}

static bool has_waited_long(const struct job_rank *rank)
{
    const struct tally *ahead_s = &rank->ahead_s;

    return ahead_s->count >= MISSING_STEPS && ahead_s->mean * (double)ahead_s->count > MISSING_S;
}

/* A rank that has joined may only be cut off for a while, and orders expire without it. */
static void report_missing_ranks(struct energy_control *control)
{
    const struct rank_table *table = control->table;
    struct error error;
    int silent = 0;

    while (silent + 1 < table->size && table->ranks[silent].report_count)
        silent++;
    if (check_all_ranks_joined(table, &error))
        warn(&control->warnings, "rank %d has stopped reporting, and nothing is saved without it",
             silent);
    else
        energy_control_stop(control, error.text);
}

double usual_step_s(const struct energy_control *control)
{
    return window_median(&control->step_s, USUAL_STEPS);
}

double round_trip_s(const struct energy_control *control)
{
    return ROUND_TRIP_S + control->relay_delay_s;
}

/* Sends a schedule that the rank does not have yet. Returns its id, or 0 for none. */
static int send_schedule(struct job_rank *rank, const struct region_schedule *schedule)
{
    if (!schedule)
        return 0;

    int *sent = &rank->region_schedules[schedule->id % REGION_SCHEDULE_SLOTS];
    if (*sent != schedule->id)
        link_send(rank->link, message_region_schedule(schedule));
    return *sent = schedule->id;
}

static void send_order(const struct energy_control *control, struct job_rank *rank,
                       struct order order)
{
    struct replica_directive directive = arbiter_direct(&control->arbiter, rank->replica);
    struct directive clocks = directive.clocks;
    const int *first = &control->graph.first[rank->role];
    bool listed = true;

    order.id = clocks.id;
    order.lasts_s = graph_is_loop(&control->graph) || clocks.held ? order.lasts_s : 0;
    order.balance = directive.balance ? *directive.balance : (struct balance_terms){0};
    order.memory_mhz = directive.memory_mhz;
    order.limit_w = directive.capped ? rank->cap_status.power_cap.limit_w : 0;
    order.tracing = !directive.traced ? TRACE_NOTHING
                    : directive.timed ? TRACE_TIMES
                                      : TRACE_LAUNCHES;
    for (int op = first[0]; clocks.core_mhz && listed && op < first[1]; op++) {
        struct op_directive of_op = arbiter_direct_op(&control->arbiter, &directive, op);
        struct op_entry entry = {
            .op = control->graph.ops[op],
            .time_s = of_op.handover_s,
            .core_mhz = of_op.core_mhz,
            .region_schedule = send_schedule(rank, of_op.schedule),
            .timed = of_op.timed,
            .load.found_s = of_op.found_s,
            .wait = of_op.wait,
        };
        listed = op_list_add(&order.ops, entry);
    }
    if (listed)
        link_send(rank->link, message_order(&order));
    op_list_free(&order.ops);
}

/* The step after the one just reported is already running, so orders are for later ones. */
static void send_orders(struct energy_control *control, long reported)
{
    double step_s = fmax(usual_step_s(control), round_trip_s(control) / LEAD_STEPS_MAX);
    long last = reported + 2 + (long)(round_trip_s(control) / step_s);
    double longest_s = control->arbiter.model.balance.varies
                           ? fmax(window_most(&control->step_s, WINDOW_SIZE), step_s)
                           : step_s;
    struct order order = {.lasts_s =
                              EXPIRY_STEPS * lesser(longest_s, EXPIRY_STEPS * step_s) + EXPIRY_S,
                          .switch_s = control->arbiter.model.tuning.pipeline.switch_s};

    if (control->next_order < reported + 2)
        control->next_order = reported + 2;
    while (control->next_order <= last) {
        order.step = control->next_order++;
        arbiter_decide(&control->arbiter, order.step);
        for (int i = 0; i < control->table->size; i++)
            if (control->table->ranks[i].link)
                send_order(control, &control->table->ranks[i], order);
    }
}

void energy_control_update(struct energy_control *control)
{
    struct rank_table *table = control->table;
    long reported = -1;

    for (; rank_table_has_step(table); rank_table_drop_step(table)) {
        reported = table->ranks[0].reports[0].step;
        take_step(control);
    }
    if (reported >= 0 && control->has_graph && !control->new_ranks && !*control->stop_reason)
        send_orders(control, reported);
    for (int i = 0; i < table->size && !*control->stop_reason; i++)
        if (has_waited_long(&table->ranks[i]))
            report_missing_ranks(control);
}

static void explain_no_saving(struct energy_control *control)
{
    struct error error;

    if (control->table->size == 0)
        error_set(&error, false, "no training steps were seen (the job must use " STEP_SOURCES ")");
    else if (check_all_ranks_joined(control->table, &error))
        error_set(&error, false, "the job ended after %ld step%s, before it was learnt",
                  control->steps, plural((double)control->steps));
    energy_control_stop(control, error.text);
}

/* In a dry run every step ran as the GPUs were found, so only the baseline means anything. */
static void drop_claims(struct outcome *outcome)
{
    struct history *history = &outcome->history;

    history->ledger =
        (struct ledger){.current.baseline = ledger_headline(&history->ledger).baseline};
    history->balance.steps = 0;
    history->straggling = (struct straggling){0};
    history->cap_history = (struct cap_history){0};
    history->regions.saving = history->lost_s = 0;
    if (history->regions.launches)
        TEXT_COPY(history->regions.stop_reason, "a dry run changes no clock");
    outcome->pipeline = NULL;
    outcome->plan = NULL;
}

struct outcome energy_control_outcome(const struct energy_control *control)
{
    const struct rank_table *table = control->table;
    const struct tuning *tuning = &control->arbiter.model.tuning;
    struct outcome outcome = {
        .gpu_name = "",
        .simulated = environment(ENV_SIMULATION),
        .by_region = control->options.by_region,
        .steps = control->steps,
        .allowed_slowdown = control->options.slowdown,
        .history = control->history,
        .stop_reason = *control->stop_reason ? control->stop_reason : NULL,
        .pipeline = tuning->plan.core_mhz ? &tuning->pipeline : NULL,
        .plan = tuning->plan.core_mhz ? &tuning->plan : NULL,
    };
    struct region_history *regions = &outcome.history.regions;

    if (control->dry_run)
        drop_claims(&outcome);
    if (*control->no_regions_reason)
        TEXT_COPY(regions->stop_reason, control->no_regions_reason);
    else if (control->arbiter.model.learnt_under_cap && !*regions->stop_reason &&
             !regions->launches)
        TEXT_COPY(regions->stop_reason, "a power limit held the job back while it was profiled");
    for (int i = 0; i < table->size; i++) {
        const struct job_rank *rank = &table->ranks[i];

        if (!*rank->hello.gpu.uuid || rank_table_shares_gpu(table, rank))
            continue;
        outcome.gpus++;
        outcome.gpu_name = rank->hello.gpu.name;
        outcome.integrated |= rank->hello.integrated;
    }
    return outcome;
}

struct outcome energy_control_finish(struct energy_control *control)
{
    if (!control->history.first_planned_step)
        explain_no_saving(control);

    struct outcome outcome = energy_control_outcome(control);
    if (outcome.plan)
        forecast_alternatives(&control->arbiter.model, outcome.alternatives);
    return outcome;
}

void energy_control_free(struct energy_control *control)
{
    drop_graph(control);
}
