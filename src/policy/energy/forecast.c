/*
 * For a job that was only recorded, the graph, times and power are measured. How a pass responds to
 * a lower clock cannot be measured without changing one, so a typical response is assumed, and the
 * result is planned as `run` would plan it.
 *
 * For a job that has a plan, its profile is planned again for each other slowdown.
 */
#include "policy/energy/forecast.h"

#include <math.h>

#include "policy/energy/switch_timer.h"
#include "policy/job_model.h"

/*
 * GPT-3's passes on an A100, as Perseus's authors measured them (Chung et al., SOSP 2024), summed
 * over all stages. Each figure is a share of the one at the top clock.
 */
static const struct response {
    double clock, time, power;
} responses[] = {
    {1, 1, 1},
    {0.947, 1.018, 0.940},
    {0.904, 1.054, 0.835},
    {0.851, 1.112, 0.726},
    {0.798, 1.177, 0.643},
    {0.755, 1.238, 0.591},
    {0.702, 1.329, 0.557},
    {0.649, 1.427, 0.523},
    {0.606, 1.525, 0.497},
};

static struct response typical_response(double clock)
{
    const struct response *low = responses + 1;

    while (low + 1 < responses + COUNT_OF(responses) && low->clock > clock)
        low++;
    const struct response *high = low - 1;
    double share = (high->clock - clock) / (high->clock - low->clock);
    return (struct response){clock, high->time + share * (low->time - high->time),
                             high->power + share * (low->power - high->power)};
}

double typical_energy_share(double clock_share)
{
    struct response response = typical_response(clock_share);

    return response.time * response.power;
}

static double working_w(const struct step_stats *baseline, int rank)
{
    const struct rank_tally *tally = &baseline->ranks[rank];
    double waiting_s = greater(tally->time_s.mean - tally->busy_s.mean, 0);

    return tally->energy_j.mean / (tally->busy_s.mean + TYPICAL_IDLE_SHARE * waiting_s);
}

/* Keeps the top of a curve, and assumes the rest. */
static bool extend(struct curve *curve, double power_w, struct clocks offered, struct arena *arena)
{
    struct point top = curve->points[0];

    *curve = (struct curve){.points = NEW(arena, struct point, offered.count)};
    for (int i = 0; curve->points && i < offered.count; i++) {
        double clock = (double)offered.mhz[i] / top.core_mhz;
        if (clock > 1 || clock < responses[COUNT_OF(responses) - 1].clock)
            continue;
        struct response response = typical_response(clock);
        double time_s = top.time_s * response.time;
        curve->points[curve->count++] =
            (struct point){time_s, time_s * power_w * response.power, offered.mhz[i]};
    }
    return curve->points;
}

static bool assume_profile(const struct learning *learning, struct arena *arena,
                           struct profile *profile, struct error *error)
{
    const struct graph *graph = learning->graph;
    struct warnings ignored = {0};

    for (int rank = 0; rank < graph->ranks; rank++)
        if (!(working_w(&learning->baseline, rank) > 0))
            return fail(error, "the energy of its steps is unknown");
    if (!learning_calibrate(learning, arena, profile, &ignored, error))
        return false;
    for (int op = 0; op < graph->count; op++) {
        struct curve *curve = profile_curve(profile, graph->ops[op]);
        double power_w = working_w(&learning->baseline, graph->rank[op]);
        if (graph->ops[op].microbatch == 0 && !extend(curve, power_w, learning->offered, arena))
            return fail_memory(error);
    }
    profile->idle_w = TYPICAL_IDLE_SHARE * profile_top_power_w(profile);
    return true;
}

bool forecast_saving(const struct learning *learning, const char *gpu_name, double *saving,
                     struct error *error)
{
    SCRATCH(scratch);
    struct profile profile;
    struct safety_margin margin =
        safety_margin_for(learning, step_stats_steps(&learning->baseline), FORECAST_SLOWDOWN);
    struct clock_plan clock_plan;
    struct plan plan;

    if (!assume_profile(learning, &scratch, &profile, error))
        return false;
    profile.settling.time_s = assume_settling_s(gpu_name);

    struct pipeline pipeline = {learning->graph, &profile, ASSUMED_CALL_S + profile.settling.time_s,
                                .cyclic = false};
    margin.caution.jitter = learning_jitter(learning, &pipeline);
    if (!plan_cautiously(&pipeline, margin.caution, margin.aim, false, &scratch, &plan, error) ||
        !clock_plan_make(&pipeline, plan.core_mhz, &scratch, &clock_plan, error))
        return false;
    *saving = fmax(1 - clock_plan.cost.energy_j / plan.baseline.energy_j, 0);
    return true;
}

enum { ALTERNATIVE_OPS_MAX = 1 << 12 }; /* the job has ended, and its user is waiting */

#define MOST_MARGIN 0.02

static const double usual_slowdowns[ALTERNATIVES] = {0.02, 0.05, 0.1};

/* The mean cost of steps that alternate with slower ones, so that on average they take `time_s`. */
static struct cost dithered(struct cost cost, struct cost slower, double time_s)
{
    double share = clamp((time_s - cost.time_s) / (slower.time_s - cost.time_s), 0, 1);

    return (struct cost){cost.time_s + share * (slower.time_s - cost.time_s),
                         cost.energy_j + share * (slower.energy_j - cost.energy_j)};
}

static bool plan_busiest(const struct tuning *tuning, const struct pipeline *pipeline,
                         double allowed, struct arena *arena, struct plan *plan,
                         struct error *error)
{
    struct safety_margin margin =
        safety_margin_for(&tuning->learning, tuning->probe_steps, allowed);
    struct dither dither = {0};
    struct clock_plan clock_plan;
    int order = 0;

    margin.caution.jitter = tuning->margin.caution.jitter;
    if (!plan_cautiously(pipeline, margin.caution, margin.aim, false, arena, plan, error) ||
        !clock_plan_make(pipeline, plan->core_mhz, arena, &clock_plan, error))
        return false;
    plan->cost = clock_plan.cost;
    if (pipeline->cyclic && !dither_open(&dither, pipeline, plan, allowed, &order, arena, error))
        return false;
    if (dither.clock_plan.directive.id)
        plan->cost =
            dithered(plan->cost, dither.clock_plan.cost, plan->baseline.time_s * (1 + margin.aim));
    return true;
}

/* A lightly loaded replica is modelled as a scaled-down busy one with a later deadline. */
struct alternative forecast_slowdown(const struct job_model *model, const struct profile *profile,
                                     double allowed)
{
    SCRATCH(scratch);
    struct pipeline pipeline = model->tuning.pipeline;
    const double *loads = model->balance.light_loads, share = model->balance.light_share;
    struct plan busy, slowed = {0};
    struct error unused;

    pipeline.profile = learning_size_passes(&model->tuning.learning, profile, &scratch, &unused);
    if (!pipeline.profile ||
        !plan_busiest(&model->tuning, &pipeline, allowed, &scratch, &busy, &unused))
        return (struct alternative){0};

    double working_j = busy.baseline.energy_j - pipeline_idle_w(&pipeline) * busy.baseline.time_s;
    double found_j = busy.baseline.energy_j, used_j = (1 - share) * busy.cost.energy_j;
    for (int i = 0; share > 0 && i < LOAD_CLASSES; i++) {
        struct goal goal = {.deadline_s = busy.cost.time_s / loads[i], .held = true};

        if ((i == 0 || loads[i] != loads[i - 1]) &&
            !plan_pipeline(&pipeline, goal, &scratch, &slowed, &unused))
            return (struct alternative){0};
        found_j -= share / LOAD_CLASSES * (1 - loads[i]) * working_j;
        used_j += share / LOAD_CLASSES * loads[i] * slowed.cost.energy_j;
    }
    return (struct alternative){allowed, 1 - used_j / found_j,
                                busy.cost.time_s / busy.baseline.time_s - 1};
}

/* The prediction's error at the slowdown that was run is taken to hold at the others too. */
static double measure_error(const struct job_model *model)
{
    struct account account = ledger_headline(&model->history->ledger);
    struct estimate saving = account_saving(&account);
    struct alternative present =
        forecast_slowdown(model, &model->tuning.profile, model->job.slowdown);

    return present.allowed > 0 && saving.margin < MOST_MARGIN ? present.saving - saving.value : 0;
}

void forecast_alternatives(const struct job_model *model,
                           struct alternative alternatives[static ALTERNATIVES])
{
    if (model->job.graph->count > ALTERNATIVE_OPS_MAX)
        return;

    double error = measure_error(model);
    for (int i = 0; i < ALTERNATIVES; i++) {
        alternatives[i] = forecast_slowdown(model, &model->tuning.profile, usual_slowdowns[i]);
        alternatives[i].saving -= error;
        if (alternatives[i].saving < 0 || alternatives[i].slowdown < 0)
            alternatives[i] = (struct alternative){0};
    }
}
