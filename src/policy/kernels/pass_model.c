/*
 * Times are measured. Between core clocks they are linear in 1/clock, and a lower memory clock adds
 * the same at any of them, which errs on the slow side.
 *
 * No counter resolves a kernel's energy, so it comes from whole steps. Above idle power, the
 * energy of a pass is shared among its kernels by the work that they do, which is the
 * same at any clock. What a lower memory clock saved over whole steps is taken to be steady power.
 */
#include "policy/kernels/pass_model.h"

#include <math.h>
#include <stdlib.h>

#define LIKE_TIME 1.1

struct sorted_launch {
    uint32_t identity;
    double time_s;
    int launch;
};

static int by_identity_and_time(const void *a, const void *b)
{
    const struct sorted_launch *x = a, *y = b;

    return x->identity == y->identity ? COMPARE(x->time_s, y->time_s)
                                      : COMPARE(x->identity, y->identity);
}

static bool sort_into_kinds(const struct timed_pass *pass, struct pass_model *model,
                            struct error *error)
{
    SCRATCH(scratch);
    struct sorted_launch *sorted = NEW(&scratch, struct sorted_launch, pass->count), *first = NULL;

    if (!sorted)
        return fail_memory(error);
    for (int i = 0; i < pass->count; i++)
        sorted[i] = (struct sorted_launch){pass->launches[i].identity,
                                           timed_pass_time_s(pass, TOP_PROBE, i), i};
    qsort(sorted, pass->count, sizeof *sorted, by_identity_and_time);
    for (struct sorted_launch *at = sorted; at < sorted + pass->count; at++) {
        if (!first || at->identity != first->identity || at->time_s > LIKE_TIME * first->time_s) {
            first = at;
            model->kind_count++;
        }
        model->launches[at->launch] = model->kind_count - 1;
    }
    return true;
}

/* Timing slows a pass a little, so `scale` brings its launches back to the profile's time. */
static void average_kinds(const struct timed_pass *pass, double scale, struct pass_model *model)
{
    for (int i = 0; i < pass->count; i++) {
        struct kernel_kind *kind = &model->kinds[model->launches[i]];

        kind->name = pass->launches[i].name;
        kind->launches++;
        for (int probe = 0; probe < TIMED_PROBES; probe++)
            if (pass->samples[probe])
                kind->probe_s[probe] +=
                    (scale * timed_pass_time_s(pass, probe, i) - kind->probe_s[probe]) /
                    kind->launches;
    }
}

/* A lower clock that seems quicker is noise, which a planner would exploit. */
static void find_sensitivity(const struct pass_model *model, struct kernel_kind *kind)
{
    double *probe_s = kind->probe_s;
    double most = (double)model->core_mhz[TOP_PROBE] / model->core_mhz[CORE_PROBES - 1] - 1;

    for (int probe = TOP_PROBE + 1; probe < TIMED_PROBES; probe++)
        probe_s[probe] =
            greater(probe_s[probe], probe_s[probe == MEMORY_PROBE ? TOP_PROBE : probe - 1]);
    kind->sensitivity = lesser((probe_s[CORE_PROBES - 1] / probe_s[TOP_PROBE] - 1) / most, 1);
}

static void find_memory_saving(const struct kernel_profiler *profiler,
                               const struct timed_pass *pass, struct pass_model *model)
{
    int rank = profiler->graph->rank[pass->op];

    for (int probe = MEMORY_PROBE; probe < REST_PROBE && pass->samples[probe]; probe++) {
        struct cost excess = kernel_profiler_excess(profiler, rank, probe, TOP_PROBE, REST_PROBE);
        double memory_saving_w = (model->idle_w * excess.time_s - excess.energy_j) /
                                 profiler->probes[probe].stats.ranks[rank].time_s.mean;

        if (!(memory_saving_w < model->idle_w))
            return;
        model->memory_mhz[model->memories] = profiler->probes[probe].memory_mhz;
        model->memory_saving_w[model->memories++] = memory_saving_w;
    }
}

static bool is_timed(const struct kernel_profiler *profiler, const struct timed_pass *pass)
{
    for (int probe = TOP_PROBE; probe < CORE_PROBES; probe++)
        if (!pass->samples[probe] || (probe && timed_pass_core_mhz(profiler, pass, probe) ==
                                                   timed_pass_core_mhz(profiler, pass, probe - 1)))
            return false;
    return profiler->probes[TOP_PROBE].stats.op_s[pass->op].mean > 0;
}

bool pass_model_infer(const struct kernel_profiler *profiler, const struct timed_pass *pass,
                      bool with_memory, struct arena *arena, struct pass_model *model,
                      struct error *error)
{
    *model = (struct pass_model){0};
    if (!is_timed(profiler, pass))
        return true;

    struct op op = profiler->graph->ops[pass->op];
    const struct curve *curve = profile_curve(profiler->profile, op);
    double scale = curve->points->time_s / profiler->probes[TOP_PROBE].stats.op_s[pass->op].mean;

    *model = (struct pass_model){
        .op = op,
        .count = pass->count,
        .launches = NEW(arena, int, pass->count),
        .kinds = NEW(arena, struct kernel_kind, pass->count),
        .memories = 1,
        .memory_mhz = {profiler->top_memory_mhz},
        .curve = {CLONE(arena, curve->points, curve->count),
                  min_int(curve->count, CLOCK_PAIRS_MAX / (1 + MEMORY_PROBES))},
        .idle_w = profiler->profile->idle_w,
    };
    if (arena->failed)
        return fail_memory(error);
    if (!sort_into_kinds(pass, model, error))
        return false;
    average_kinds(pass, scale, model);
    for (int probe = TOP_PROBE; probe < CORE_PROBES; probe++)
        model->core_mhz[probe] = timed_pass_core_mhz(profiler, pass, probe);
    for (int i = 0; i < model->kind_count; i++)
        find_sensitivity(model, &model->kinds[i]);
    if (with_memory)
        find_memory_saving(profiler, pass, model);
    return true;
}

static double work_s(const struct pass_model *model, int kind)
{
    double least = model->least_activity;

    return (least + (1 - least) * model->kinds[kind].sensitivity) *
           model->kinds[kind].probe_s[TOP_PROBE];
}

void pass_model_set_activity(struct pass_model *model, double least_activity)
{
    model->least_activity = least_activity;
    model->active_s = 0;
    for (int i = 0; i < model->count; i++)
        model->active_s += work_s(model, model->launches[i]);
}

static double time_at(const struct pass_model *model, const double *probe_s, int core_mhz)
{
    const int *mhz = model->core_mhz;
    int probe = 1;

    while (probe + 1 < CORE_PROBES && mhz[probe] > core_mhz)
        probe++;
    double along =
        (1.0 / core_mhz - 1.0 / mhz[probe - 1]) / (1.0 / mhz[probe] - 1.0 / mhz[probe - 1]);
    return probe_s[probe - 1] + along * (probe_s[probe] - probe_s[probe - 1]);
}

struct cost pass_model_cost(const struct pass_model *model, int kind, int core_mhz, int memory)
{
    const double *probe_s = model->kinds[kind].probe_s;
    struct point point = curve_at_clock(&model->curve, core_mhz);
    double working_j = greater(point.energy_j - model->idle_w * point.time_s, 0);
    double share = work_s(model, kind) / model->active_s;
    double time_s = time_at(model, probe_s, core_mhz) +
                    (memory ? probe_s[MEMORY_PROBE + memory - 1] - probe_s[TOP_PROBE] : 0);

    return (struct cost){time_s, share * working_j +
                                     (model->idle_w - model->memory_saving_w[memory]) * time_s};
}

bool pass_model_tabulate(const struct pass_model *model, struct arena *arena,
                         struct sequence *sequence, struct error *error)
{
    struct kernel_table *table = NEW(arena, struct kernel_table, 1);
    int cores = model->curve.count, settings = cores * model->memories;
    struct clock_pair clocks[CLOCK_PAIRS_MAX] = {0};

    if (!table)
        return fail_memory(error);
    for (int s = 0; s < settings; s++)
        clocks[s] = (struct clock_pair){model->curve.points[s % cores].core_mhz,
                                        model->memory_mhz[s / cores]};
    if (!kernel_table_create(model->kind_count, clocks, settings, arena, table, error))
        return false;
    for (int kind = 0; kind < model->kind_count; kind++)
        for (int s = 0; s < settings; s++)
            kernel_costs(table, kind)[s] =
                pass_model_cost(model, kind, clocks[s].core_mhz, s / cores);
    *sequence =
        (struct sequence){table, settings, model->launches, model->count, .idle_w = model->idle_w};
    return true;
}

/*
 * The factors on the delay are the means of the quarters of a log-normal whose 95th percentile is
 * twice its median, as measured on a V100. The scale is for a GPU that has warmed or cooled since
 * it was timed.
 */
static const struct variation {
    double delay, scale;
} variations[] = {{0.59, 0.997}, {0.87, 0.999}, {1.16, 1.001}, {1.77, 1.003}};

/* As in a rank, one change is under way at a time, and the core clock's goes first. */
struct clock_state {
    struct switch_times switch_times;
    int cores;
    int in_force, asked, wanted;
    double acts_s;
};

static void ask_for_wanted(struct clock_state *state, double now_s)
{
    int core_steps = state->wanted % state->cores - state->in_force % state->cores;

    state->asked = core_steps ? state->in_force + core_steps : state->wanted;
    state->acts_s =
        state->asked == state->in_force
            ? INFINITY
            : now_s + (core_steps ? state->switch_times.core_s : state->switch_times.memory_s);
}

static void want(struct clock_state *state, int setting, double now_s)
{
    state->wanted = setting;
    if (isinf(state->acts_s))
        ask_for_wanted(state, now_s);
}

static struct cost simulate_once(const struct sequence *sequence, struct clock_state *state,
                                 double scale, const struct setting_request *requests, int count)
{
    struct cost sum = {0};
    int next = 0;

    for (int launch = 0; launch < sequence->count; launch++)
        for (double left = 1; left > 0;) {
            struct cost cost = launch_costs(sequence, launch)[state->in_force];
            double due_s = next < count ? scale * requests[next].at_s : INFINITY;
            double done = clamp((lesser(due_s, state->acts_s) - sum.time_s) / cost.time_s, 0, left);

            sum = cost_add(sum, (struct cost){done * cost.time_s, done * cost.energy_j});
            left -= done;
            if (left > 0 && due_s < state->acts_s) {
                want(state, requests[next++].setting, sum.time_s);
            } else if (left > 0) {
                state->in_force = state->asked;
                ask_for_wanted(state, sum.time_s);
            }
        }
    want(state, requests[count - 1].setting, sum.time_s);
    state->acts_s -= sum.time_s;
    return sum;
}

struct cost pass_model_simulate(const struct sequence *sequence, struct switch_times switch_times,
                                const struct setting_request *requests, int count)
{
    int base = requests[count - 1].setting, cores = count_core_settings(sequence->table);
    struct cost mean = {0};

    for (const struct variation *variation = variations;
         variation < variations + COUNT_OF(variations); variation++) {
        struct switch_times varied = {variation->delay * switch_times.core_s,
                                      variation->delay * switch_times.memory_s};
        struct clock_state state = {varied, cores, base, base, base, INFINITY};

        simulate_once(sequence, &state, variation->scale, requests, count);
        struct cost cost = simulate_once(sequence, &state, variation->scale, requests, count);
        mean.time_s += cost.time_s / COUNT_OF(variations);
        mean.energy_j += cost.energy_j / COUNT_OF(variations);
    }
    return mean;
}
