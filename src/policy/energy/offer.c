#include "policy/energy/offer.h"

enum { OFFERED_OPS_MAX = 1 << 12 }; /* the job has ended, and its user is waiting */

#define MOST_MARGIN 0.01

static const double allowances[OFFERS] = {0.02, 0.05, 0.1};

/* The mean cost of steps that are mixed with bolder ones until they take `time_s`. */
static struct cost trimmed(struct cost cost, struct cost bolder, double time_s)
{
    double share = clamp((time_s - cost.time_s) / (bolder.time_s - cost.time_s), 0, 1);

    return (struct cost){cost.time_s + share * (bolder.time_s - cost.time_s),
                         cost.energy_j + share * (bolder.energy_j - cost.energy_j)};
}

static bool plan_busiest(const struct tuner *tuner, double allowed, struct arena *arena,
                         struct plan *plan, struct error *error)
{
    const struct pipeline *pipeline = &tuner->pipeline;
    struct safety_margin safety_margin =
        safety_margin_for(&tuner->learning, tuner->probe_steps, allowed);
    struct trim trim = {0};
    struct clock_plan clock_plan;
    int order = 0;

    safety_margin.caution.jitter = tuner->safety_margin.caution.jitter;
    if (!plan_cautiously(pipeline, safety_margin.caution, safety_margin.aim, false, arena, plan,
                         error) ||
        !clock_plan_lay(pipeline, plan->core_mhz, arena, &clock_plan, error))
        return false;
    plan->cost = clock_plan.cost;
    if (pipeline->cyclic && !trim_lay(&trim, pipeline, plan, allowed, &order, arena, error))
        return false;
    if (trim.clock_plan.directive.id)
        plan->cost = trimmed(plan->cost, trim.clock_plan.cost,
                             plan->baseline.time_s * (1 + safety_margin.aim));
    return true;
}

/* A light replica is a small copy of a busy one that has more time. */
struct offer offer_predict(const struct straggler_control *straggler_control, double allowed)
{
    SCRATCH(scratch);
    const struct pipeline *pipeline = &straggler_control->tuner->pipeline;
    struct light_replicas light = straggler_control_find_light(straggler_control);
    struct plan busy, slowed = {0};
    struct error unused;

    if (!plan_busiest(straggler_control->tuner, allowed, &scratch, &busy, &unused))
        return (struct offer){0};
    struct goal goal = {.deadline_s = busy.cost.time_s / light.load, .held = true};
    if (light.share > 0 && !plan_pipeline(pipeline, goal, &scratch, &slowed, &unused))
        return (struct offer){0};

    double idle_j = pipeline_idle_w(pipeline) * busy.baseline.time_s;
    double found_j =
        busy.baseline.energy_j - light.share * (1 - light.load) * (busy.baseline.energy_j - idle_j);
    double used_j =
        (1 - light.share) * busy.cost.energy_j + light.share * light.load * slowed.cost.energy_j;
    return (struct offer){allowed, 1 - used_j / found_j,
                          busy.cost.time_s / busy.baseline.time_s - 1};
}

/* The prediction's error at the slowdown that was run is taken to hold at the others too. */
static double measure_error(const struct straggler_control *straggler_control)
{
    struct account account = ledger_headline(&straggler_control->tuner->history->ledger);
    struct estimate saving = account_saving(&account);
    struct offer present =
        offer_predict(straggler_control, straggler_control->tuner->options.slowdown);

    return present.allowed > 0 && saving.margin < MOST_MARGIN ? present.saving - saving.value : 0;
}

void offers_make(const struct straggler_control *straggler_control,
                 struct offer offers[static OFFERS])
{
    if (straggler_control->tuner->graph->count > OFFERED_OPS_MAX)
        return;

    double error = measure_error(straggler_control);
    for (int i = 0; i < OFFERS; i++) {
        offers[i] = offer_predict(straggler_control, allowances[i]);
        offers[i].saving -= error;
        if (offers[i].saving < 0 || offers[i].slowdown < 0)
            offers[i] = (struct offer){0};
    }
}
