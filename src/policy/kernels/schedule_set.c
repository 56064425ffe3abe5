/*
 * The region planner assumes that a clock change stalls the GPU. A live one does not, since it is
 * asked for early, but it acts only roughly when it should. So regions are planned for several
 * assumed stalls, from few regions to many, and each plan is simulated to find what it would really
 * cost. The simulated time then corrects the deadline for the next attempt.
 */
#include "policy/kernels/schedule_set.h"

#include <math.h>

#include "plan/kernels/regions.h"

enum { EVEN_BLOCKS = 120, BLOCKS_MAX = 2 * EVEN_BLOCKS + 1, TRIES = 4 };

_Static_assert(2 * (BLOCKS_MAX + 1) <= CLOCK_REQUESTS_MAX,
               "each boundary may need a rise and a fall");

#define SHORTEST_BLOCK 0.25 /* these two are in switch times */
#define SHORTEST_REGION 3
#define INSENSITIVE 0.5
#define LEAST_GAIN 0.001

static const double stalls[] = {1.0 / 4, 1.0 / 16, 1.0 / 64};

struct schedule_builder {
    struct sequence blocks; /* of launches that are too short to change clocks for */
    int *ends;
    struct switch_times switch_times;
};

static bool schedule_builder_prepare(const struct pass_model *model,
                                     struct switch_times switch_times, struct arena *arena,
                                     struct schedule_builder *builder, struct error *error)
{
    struct sequence launches, *sequence = &launches;

    if (!pass_model_tabulate(model, arena, sequence, error))
        return false;
    double least_s = greater(SHORTEST_BLOCK * switch_times.core_s,
                             sequence_cost_at(sequence, TOP_SETTING).time_s / EVEN_BLOCKS);
    int *ends = NEW(arena, int, BLOCKS_MAX), blocks = 0;
    double block_s = 0;

    if (!ends)
        return fail_memory(error);
    for (int i = 1; i < sequence->count && blocks < BLOCKS_MAX - 1; i++) {
        block_s += launch_costs(sequence, i - 1)[TOP_SETTING].time_s;
        if (block_s >= least_s || launch_costs(sequence, i)[TOP_SETTING].time_s >= least_s) {
            ends[blocks++] = i;
            block_s = 0;
        }
    }
    ends[blocks++] = sequence->count;
    *builder = (struct schedule_builder){.ends = ends, .switch_times = switch_times};
    return sequence_coarsen(sequence, ends, blocks, arena, &builder->blocks, error);
}

struct attempt {
    int count;
    struct setting_request requests[CLOCK_REQUESTS_MAX];
    int settings[BLOCKS_MAX];
    struct cost cost;
};

static void add_request(struct attempt *attempt, double at_s, int setting)
{
    double earliest_s = attempt->count ? attempt->requests[attempt->count - 1].at_s : 0;

    attempt->requests[attempt->count++] =
        (struct setting_request){greater(at_s, earliest_s), setting};
}

/* Whichever clocks rise are asked for first, so that a late change costs energy and not time. */
static void cross_boundary(const struct schedule_builder *builder, struct attempt *attempt,
                           int from, int to, double at_s)
{
    int cores = count_core_settings(builder->blocks.table);
    int core = min_int(from % cores, to % cores), memory = min_int(from / cores, to / cores);
    int higher = memory * cores + core;
    struct switch_times switch_times = builder->switch_times;
    double rise_s = (core != from % cores) * switch_times.core_s +
                    (memory != from / cores) * switch_times.memory_s;
    double fall_s = core != to % cores ? switch_times.core_s : switch_times.memory_s;

    if (higher != from)
        add_request(attempt, at_s - RISE_LEAD * rise_s, higher);
    if (higher != to)
        add_request(attempt, at_s - FALL_LEAD * fall_s, to);
}

static void simulate_attempt(const struct schedule_builder *builder, const int *settings, int base,
                             struct attempt *attempt)
{
    const struct sequence *blocks = &builder->blocks;
    double at_s = 0;
    int setting = base;

    attempt->count = 0;
    for (int block = 0; block < blocks->count; block++) {
        cross_boundary(builder, attempt, setting, settings[block], at_s);
        setting = attempt->settings[block] = settings[block];
        at_s += launch_costs(blocks, block)[setting].time_s;
    }
    cross_boundary(builder, attempt, setting, base, at_s);
    attempt->cost = attempt->count ? pass_model_simulate(blocks, builder->switch_times,
                                                         attempt->requests, attempt->count)
                                   : sequence_cost_at(blocks, base);
}

static bool try_stall(const struct schedule_builder *builder, const struct sequence *stalling,
                      int base, struct attempt *best, struct error *error)
{
    SCRATCH(scratch);
    double top_s = sequence_cost_at(stalling, TOP_SETTING).time_s;
    double allowed_s = sequence_cost_at(stalling, base).time_s, deadline_s = allowed_s;
    struct region_plan plan;
    struct attempt attempt;

    for (int try = 0; try < TRIES; try++) {
        if (!plan_regions_quickly(stalling, greater(deadline_s, top_s), &scratch, &plan, error))
            return false;
        simulate_attempt(builder, plan.settings, base, &attempt);
        if (attempt.cost.time_s <= allowed_s && attempt.cost.energy_j < best->cost.energy_j)
            *best = attempt;
        deadline_s = plan.cost.time_s + allowed_s - attempt.cost.time_s;
    }
    return true;
}

static void write_schedule(const struct schedule_builder *builder, const struct attempt *attempt,
                           struct region_schedule *schedule)
{
    const struct sequence *blocks = &builder->blocks;
    const struct clock_pair *clocks = blocks->table->clocks, top = clocks[TOP_SETTING];
    double ended_s = 0;

    schedule->request_count = attempt->count - 1;
    schedule->release_s = attempt->requests[schedule->request_count].at_s;
    for (int i = 0, ended = 0; i < schedule->request_count; i++) {
        struct setting_request request = attempt->requests[i];
        struct clock_pair pair = clocks[request.setting];

        for (; ended < blocks->count; ended++) {
            double block_s = launch_costs(blocks, ended)[attempt->settings[ended]].time_s;
            if (ended_s + block_s > request.at_s)
                break;
            ended_s += block_s;
        }
        schedule->requests[i] = (struct clock_request){
            .at_s = request.at_s,
            .clocks = {pair.core_mhz == top.core_mhz ? 0 : pair.core_mhz,
                       pair.memory_mhz == top.memory_mhz ? 0 : pair.memory_mhz},
            .after = ended ? builder->ends[ended - 1] : 0,
        };
    }
}

/*
 * Builds a schedule that takes no longer than the core clock of setting `base` would, and gives how
 * much less energy it needs. Where no schedule is worth having, that is 0.
 */
static bool schedule_builder_build(const struct schedule_builder *builder, int base,
                                   struct region_schedule *schedule, double *gain_j,
                                   struct error *error)
{
    struct sequence stalling = builder->blocks;
    struct cost plain = sequence_cost_at(&stalling, base);
    struct attempt best = {.cost.energy_j = (1 - LEAST_GAIN) * plain.energy_j};
    int cores = count_core_settings(stalling.table);

    *gain_j = 0;
    if (plain.time_s < SHORTEST_REGION * builder->switch_times.core_s)
        return true;
    /* The memory clock may be too slow to be worth changing, which the planner cannot know. */
    for (int with_memory = 0; with_memory <= (builder->blocks.settings > cores); with_memory++)
        for (int i = 0; i < COUNT_OF(stalls); i++) {
            stalling.settings = with_memory ? builder->blocks.settings : cores;
            stalling.switch_s = stalls[i] * (with_memory ? builder->switch_times.memory_s
                                                         : builder->switch_times.core_s);
            if (!try_stall(builder, &stalling, base, &best, error))
                return false;
        }
    if (best.count) {
        write_schedule(builder, &best, schedule);
        *gain_j = plain.energy_j - best.cost.energy_j;
    }
    return true;
}

bool schedule_set_open(struct schedule_set *set, struct kernel_profiler *profiler, bool with_memory,
                       struct error *error)
{
    struct arena *arena = &profiler->arena;
    int count = profiler->graph->stages * PASS_COUNT;

    *set = (struct schedule_set){profiler, .passes = NEW(arena, struct pass_schedules, count)};
    if (!set->passes)
        return fail_memory(error);
    for (int i = 0; i < count; i++) {
        struct pass_schedules *schedules = &set->passes[i];

        if (!pass_model_infer(profiler, &profiler->passes[i], with_memory, arena, &schedules->model,
                              error))
            return false;
        schedules->entries = NEW(arena, struct schedule_entry, schedules->model.curve.count);
    }
    set->count = arena->failed ? 0 : count;
    return !arena->failed || fail_memory(error);
}

/* A rank's working energy in a step at one clock, for each second of its kernels' work. */
static double find_working_w(const struct schedule_set *set, int rank, int core_mhz)
{
    const struct kernel_profiler *profiler = set->profiler;
    double working_j = 0, active_s = 0;

    for (int i = 0; i < set->count; i++) {
        const struct pass_model *model = &set->passes[i].model;
        const struct timed_pass *pass = &profiler->passes[i];

        if (!model->count || profiler->graph->rank[pass->op] != rank)
            continue;
        struct point point = curve_at_clock(profile_curve(profiler->profile, model->op), core_mhz);
        working_j += pass->repeats * greater(point.energy_j - model->idle_w * point.time_s, 0);
        active_s += pass->repeats * model->active_s;
    }
    return working_j / active_s;
}

/*
 * Shares out each rank's energy among its passes and their kernels, at some activity. Calibration
 * gives all of a rank's passes one power, which overrates a lower clock for Adam.
 */
static void apportion_energy(struct schedule_set *set, double least_activity)
{
    for (int i = 0; i < set->count; i++)
        pass_model_set_activity(&set->passes[i].model, least_activity);
    for (int i = 0; i < set->count; i++) {
        struct pass_model *model = &set->passes[i].model;

        for (int at = 0; at < model->curve.count; at++) {
            struct point *point = &model->curve.points[at];
            int rank = set->profiler->graph->rank[set->profiler->passes[i].op];

            point->energy_j = model->idle_w * point->time_s +
                              model->active_s * find_working_w(set, rank, point->core_mhz);
        }
    }
}

/* The top clock has no slack, and so no region schedule. */
static bool build_pass_schedules(struct schedule_set *set, int pass,
                                 struct switch_times switch_times, struct error *error)
{
    SCRATCH(scratch);
    struct pass_schedules *schedules = &set->passes[pass];
    struct arena *arena = &set->profiler->arena;
    struct schedule_builder builder;
    struct region_schedule schedule = {0};

    if (!schedule_builder_prepare(&schedules->model, switch_times, &scratch, &builder, error))
        return false;
    timed_pass_signature(&set->profiler->passes[pass], &schedule.signature);
    for (int base = TOP_SETTING + 1; base < schedules->model.curve.count; base++) {
        struct schedule_entry *entry = &schedules->entries[base];

        if (!schedule_builder_build(&builder, base, &schedule, &entry->gain_j, error))
            return false;
        schedule.id = ++*set->profiler->last_id;
        entry->schedule = entry->gain_j > 0 ? CLONE(arena, &schedule, 1) : NULL;
    }
    return !arena->failed || fail_memory(error);
}

bool schedule_set_build(struct schedule_set *set, struct switch_times switch_times,
                        struct error *error)
{
    for (int i = 0; i < set->count; i++)
        if (set->passes[i].model.count && !build_pass_schedules(set, i, switch_times, error))
            return false;
    return true;
}

void schedule_set_price(const struct schedule_set *set, struct profile *profile,
                        bool with_schedules)
{
    for (const struct pass_schedules *schedules = set->passes; schedules < set->passes + set->count;
         schedules++)
        for (int i = 0; i < schedules->model.curve.count; i++)
            profile_curve(profile, schedules->model.op)->points[i].energy_j =
                schedules->model.curve.points[i].energy_j -
                with_schedules * schedules->entries[i].gain_j;
}

const struct region_schedule *schedule_set_find(const struct schedule_set *set, struct op op,
                                                int core_mhz)
{
    const struct pass_schedules *schedules = set->count ? &set->passes[pass_number(op)] : NULL;

    for (int i = 0; schedules && i < schedules->model.curve.count; i++)
        if (schedules->model.curve.points[i].core_mhz == core_mhz)
            return schedules->entries[i].schedule;
    return NULL;
}

/* The prior belief about the activity, and the relative error of a probe's mean energy. */
#define USUAL_ACTIVITY 0.5
#define ACTIVITY_DEVIATION 0.3
#define ENERGY_DEVIATION 0.003

#define LEAST_ACTIVITY 0.05

static bool is_insensitive(const struct sequence *blocks, int block, int lowest)
{
    const struct clock_pair *clocks = blocks->table->clocks;
    const struct cost *costs = launch_costs(blocks, block);

    return costs[lowest].time_s / costs[TOP_SETTING].time_s - 1 <
           INSENSITIVE * ((double)clocks[TOP_SETTING].core_mhz / clocks[lowest].core_mhz - 1);
}

/*
 * Builds a schedule that runs a pass's insensitive blocks at the lowest core clock, and the rest at
 * the top. `excess` is its cost less that of the top clock, which is 0 if there are no such blocks.
 */
static bool build_selective(const struct schedule_set *set, int pass,
                            struct region_schedule *schedule, struct cost *excess,
                            struct error *error)
{
    SCRATCH(scratch);
    double switch_s = set->profiler->activity_switch_s;
    struct schedule_builder builder;
    struct attempt attempt;

    if (!schedule_builder_prepare(&set->passes[pass].model,
                                  (struct switch_times){switch_s, switch_s}, &scratch, &builder,
                                  error))
        return false;
    const struct sequence *blocks = &builder.blocks;
    struct cost top = sequence_cost_at(blocks, TOP_SETTING);
    int lowest = count_core_settings(blocks->table) - 1, settings[BLOCKS_MAX] = {0};

    for (int first = 0, end = 0; first < blocks->count; first = ++end) {
        double region_s = 0;

        for (; end < blocks->count && is_insensitive(blocks, end, lowest); end++)
            region_s += launch_costs(blocks, end)[TOP_SETTING].time_s;
        for (; first < end && region_s >= SHORTEST_REGION * switch_s; first++)
            settings[first] = lowest;
    }
    simulate_attempt(&builder, settings, TOP_SETTING, &attempt);
    if (attempt.count)
        write_schedule(&builder, &attempt, schedule);
    *excess = (struct cost){attempt.cost.time_s - top.time_s, attempt.cost.energy_j - top.energy_j};
    return true;
}

bool activity_probe_prepare(struct kernel_profiler *profiler, double switch_s, struct error *error)
{
    struct schedule_set set;

    profiler->activity_switch_s = switch_s;
    if (!schedule_set_open(&set, profiler, false, error))
        return false;
    apportion_energy(&set, USUAL_ACTIVITY);
    for (int i = 0; i < set.count; i++) {
        struct region_schedule schedule = {0};
        struct cost unused;

        if (set.passes[i].model.count && !build_selective(&set, i, &schedule, &unused, error))
            return false;
        if (schedule.request_count == 0)
            continue;
        schedule.id = ++*profiler->last_id;
        timed_pass_signature(&profiler->passes[i], &schedule.signature);
        profiler->passes[i].selective = CLONE(&profiler->arena, &schedule, 1);
    }
    return !profiler->arena.failed || fail_memory(error);
}

/* What the activity probe should add to a step's energy above idle power, at some activity. */
static bool predict(struct schedule_set *set, double activity, double *excess_j,
                    struct error *error)
{
    apportion_energy(set, activity);
    *excess_j = 0;
    for (int i = 0; i < set->count; i++) {
        const struct pass_model *model = &set->passes[i].model;
        const struct timed_pass *pass = &set->profiler->passes[i];
        struct cost excess = {0};
        struct region_schedule unused;

        if (model->count && pass->selective && !build_selective(set, i, &unused, &excess, error))
            return false;
        *excess_j += pass->repeats * (excess.energy_j - model->idle_w * excess.time_s);
    }
    return true;
}

/* The prediction is nearly linear in the activity, so one Bayesian update is enough. */
bool activity_probe_apply(struct schedule_set *set, struct error *error)
{
    const struct kernel_profiler *profiler = set->profiler;
    double measured_j = 0, step_j = 0, usual_j, lower_j;

    for (int rank = 0; rank < profiler->graph->ranks; rank++) {
        struct cost excess =
            kernel_profiler_excess(profiler, rank, ACTIVITY_PROBE, REST_PROBE, CLOSING_PROBE);

        measured_j += excess.energy_j - profiler->profile->idle_w * excess.time_s;
        step_j += profiler->probes[REST_PROBE].stats.ranks[rank].energy_j.mean;
    }
    if (!predict(set, USUAL_ACTIVITY, &usual_j, error) ||
        !predict(set, USUAL_ACTIVITY - ACTIVITY_DEVIATION, &lower_j, error))
        return false;

    double doubt_j = usual_j - lower_j;
    double deviations =
        doubt_j * (measured_j - usual_j) / (square(doubt_j) + square(ENERGY_DEVIATION * step_j));
    double activity = USUAL_ACTIVITY + (isnan(deviations) ? 0 : deviations * ACTIVITY_DEVIATION);
    apportion_energy(set, clamp(activity, LEAST_ACTIVITY, 1));
    return true;
}
