/*
 * For a job that has a plan, its profile is planned again for each other slowdown.
 *
 * For a job that was only observed, the graph, the times and the waits are measured. The rest is
 * assumed, in an unfavourable, a likely and a favourable case. For each, the model is set up as the
 * tuner would leave it after its probes, and is planned with the same margins.
 */
#include "policy/energy/forecast.h"

#include <math.h>

#include "policy/energy/assumed_profile.h"
#include "policy/energy/balance_planner.h"
#include "policy/energy/probing.h"
#include "policy/energy/safe_clock.h"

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

#define LITTLE_SAVING 0.04
#define OFFERED_SLOWDOWN 0.05
#define CLOCK_STEP_SAVING 0.01  /* a plan may just find room for one more step, or just miss it */
#define HALF_A_CLOCK_STEP 0.004 /* of a pass's time */

struct forecast_case {
    struct assumptions gpu;
    double unplanned; /* the share of steps that the guard spends at baseline, beyond spot checks */
    double guessed;   /* the share of work that is slowed before the rest of the step is known */
    double errors;  /* standard ones, by which later batches leave more time to spare than these */
    double backoff; /* the chance that `run` widens its margins, in a job that is prone to that */
};

/*
 * GPT-3's passes are about four fifths bound by the clock, and lose almost nothing to its first few
 * steps. A job that is bound by memory can do better than the favourable case.
 */
static const struct forecast_case unfavourable = {
    .gpu = {.core_bound = 0.89,
            .optimizer_bound = 0.6,
            .idle_share = LEAST_IDLE_SHARE,
            .call_s = ASSUMED_CALL_S,
            .settling_s = SLOWEST_SWITCH_S - ASSUMED_CALL_S},
    .unplanned = 0.05,
    .errors = -1,
    .backoff = 1,
};
static const struct forecast_case likely = {
    .gpu = {.core_bound = 0.79,
            .optimizer_bound = 0.25,
            .idle_share = TYPICAL_IDLE_SHARE,
            .call_s = ASSUMED_CALL_S},
    .unplanned = 0.01,
    .guessed = 0.05,
    .backoff = 0.3,
};
static const struct forecast_case favourable = {
    .gpu = {.core_bound = 0.77,
            .optimizer_bound = 0.15,
            .free_share = 0.02,
            .idle_share = MOST_IDLE_SHARE,
            .call_s = QUICKEST_SWITCH_S},
    .guessed = 0.11,
    .errors = 1,
};

/* Sets up all but the plan. */
static bool assume_tuning(const struct observed_job *job, const struct assumptions *assumed,
                          double allowed, struct arena *arena, struct tuning *tuning,
                          struct error *error)
{
    tuning->phase =
        job->loop.unexplained || !learning_is_steady(&job->learning) ? SAFE_CLOCK : PLANNED;
    tuning->learning = job->learning;
    tuning->probe_steps = probing_steps_for(&job->learning.baseline);
    tuning->margin = safety_margin_for(&job->learning, tuning->probe_steps, allowed);
    if (!assume_profile(&job->learning, assumed, arena, &tuning->profile, error) ||
        !learning_describe(&job->learning, &tuning->profile, arena, &tuning->pipeline, error))
        return false;
    tuning->pipeline.switch_s = assumed->call_s + assumed->settling_s;
    tuning->margin.caution.jitter = learning_jitter(&job->learning, &tuning->pipeline);
    return true;
}

static bool plan_heaviest(const struct job_setup *job, struct tuning *tuning, struct arena *arena,
                          struct error *error)
{
    const struct pipeline *pipeline = &tuning->pipeline;

    if (tuning->phase == PLANNED)
        return plan_busiest(tuning, pipeline, job->slowdown, arena, &tuning->plan, error);

    int *core_mhz = NEW(arena, int, pipeline->graph->count);
    if (!core_mhz)
        return fail_memory(error);
    safe_clock_choose(job, &tuning->learning, core_mhz);
    for (int op = 0; op < pipeline->graph->count; op++)
        if (!core_mhz[op])
            core_mhz[op] = profile_top(pipeline->profile, pipeline->graph->ops[op]).core_mhz;
    if (!clock_plan_make(pipeline, core_mhz, arena, &tuning->clock_plan, error))
        return false;
    tuning->plan.cost = tuning->clock_plan.cost;
    return plan_baseline(pipeline, &tuning->plan.baseline, error);
}

/*
 * What a rank saves in one interval beyond the `planned` shares of time and energy, in seconds of
 * work. It is slowed from when it knows its spare time and a change has acted, until it must change
 * again.
 */
static double predict_slowing(const struct balance_planner *planner, struct slack slack,
                              struct cost planned, const struct forecast_case *assumed)
{
    const struct balance_terms *terms = &planner->terms;
    double start_s = slack.opens || slack.unknown_s > 0 ? terms->switch_s : 0;
    double slowed_s =
        slack.work_s - (1 - assumed->guessed) * slack.unknown_s - start_s - terms->lead_s / 2;
    double margin_s =
        terms->margin * M_SQRT2 * terms->sizes.kinds[ANY_BACKWARD].deviation * slack.work_s;
    double added = planned.time_s - 1 + (planned.time_s * slack.spare_s - margin_s) / slowed_s;

    added = lesser(added / (1 + terms->stretch) - HALF_A_CLOCK_STEP,
                   terms->response.backward[RESPONSE_KNOTS - 1]);
    if (!(slowed_s > 0 && added > planned.time_s - 1))
        return 0;
    return slowed_s * (planned.energy_j - balance_planner_energy_share(planner, added) +
                       assumed->gpu.idle_share * (1 + added - planned.time_s));
}

/*
 * Where ranks meet as a later microbatch begins, each can only estimate when that was. Some then
 * arrive late, and the margin that grows from it can take this share of the saving.
 */
static double risked_share(const struct waits *waits)
{
    for (int op = 0; op < graph_last_pass(waits->graph); op++)
        if (waits->ops[op].after && waits->graph->ops[op + 1].pass == FORWARD)
            return 0.5;
    return 0;
}

/* What slowing the light ranks saves, as a share of the energy of all ranks' passes. */
static double predict_balancing(const struct observed_job *job, const struct job_model *model,
                                struct cost planned, const struct forecast_case *assumed)
{
    struct size_model sizes = job->loop.sizes;
    struct balance_planner planner = balance_planner_start(model, &sizes);
    const struct tally *shares = &job->wait_shares;
    double error = fmax(tally_deviation(shares) / sqrt((double)shares->count) / shares->mean, 0);
    double saved_s = 0, work_s = 0;

    if (!job_can_balance(&model->job))
        return 0;
    sizes.waits.by_forward = false; /* a rank learns its GPU's response even without probes */
    balance_planner_update(&planner);
    for (int i = 0; i < SLACKS_KEPT && i < job->slacks_seen; i++) {
        saved_s += predict_slowing(&planner, job->slacks[i], planned, assumed);
        work_s += job->slacks[i].work_s;
    }
    saved_s *= 1 - assumed->backoff * risked_share(&sizes.waits);
    return fmax(saved_s / work_s * (1 + assumed->errors * error), 0);
}

/* For steps that differ, so that the plan serves only whichever rank is heaviest in each. */
static double predict_varying(const struct observed_job *job, const struct job_model *model,
                              const struct forecast_case *assumed)
{
    const struct plan *plan = &model->tuning.plan;
    struct cost planned = {plan->cost.time_s / plan->baseline.time_s,
                           plan->cost.energy_j / plan->baseline.energy_j};
    double idle = assumed->gpu.idle_share, waiting = idle * job->spare_s;
    double working = job->work_s + job->rest_s * (idle + pass_activity(OPTIMIZER) * (1 - idle));

    if (!graph_is_loop(job->graph))
        return 1 - planned.energy_j;
    return (working * (1 - planned.energy_j) + waiting * (1 - planned.time_s) +
            job->work_s * predict_balancing(job, model, planned, assumed)) /
           (working + waiting);
}

/* A change of clock, as a share of a step: where back-offs begin, and where they take all. */
#define FIRST_BACKOFF 0.05
#define FULL_BACKOFF 0.3

/*
 * A steady loop's lighter ranks change their clock around each optimizer. Where a step lasts only a
 * few switch times, a late change delays it, and the guard's back-offs take away their saving.
 */
static double backoff_share(const struct tuning *tuning)
{
    double changing = tuning->pipeline.switch_s / step_stats_step_s(&tuning->learning.baseline);

    return tuning->pipeline.cyclic
               ? clamp((changing - FIRST_BACKOFF) / (FULL_BACKOFF - FIRST_BACKOFF), 0, 1)
               : 0;
}

/* The ranks on other nodes count as one more replica. */
static bool predict_case(const struct observed_job *job, const struct forecast_case *assumed,
                         double allowed, double *saving, struct error *error)
{
    SCRATCH(scratch);
    struct warnings ignored = {0};
    struct job_model model = {.job = {job->graph, job->replicas + job->partial, .slowdown = allowed,
                                      .warnings = &ignored}};
    struct tuning *tuning = &model.tuning;

    if (!assume_tuning(job, &assumed->gpu, allowed, &scratch, tuning, error))
        return false;
    if (tuning->phase == PLANNED && !job->loop.varies) {
        observed_job_find_light(job, &model.balance);
        model.balance.light_share *= 1 - assumed->backoff * backoff_share(tuning);
        *saving = forecast_slowdown(&model, &tuning->profile, allowed).saving;
    } else {
        if (!plan_heaviest(&model.job, tuning, &scratch, error))
            return false;
        *saving = predict_varying(job, &model, assumed);
    }
    *saving = fmax(*saving, 0) *
              (1 - 1.0 / tuning_spot_check_every(tuning, &model.job) - assumed->unplanned);
    return true;
}

/* The planner's search is not exact, so two cases that are near each other can change places. */
static bool predict_range(const struct observed_job *job, const char *gpu_name, double allowed,
                          struct saving_range *range, struct error *error)
{
    struct forecast_case on_this_gpu = likely;

    on_this_gpu.gpu.settling_s = assume_settling_s(gpu_name);
    if (!predict_case(job, &unfavourable, allowed, &range->low, error) ||
        !predict_case(job, &on_this_gpu, allowed, &range->likely, error) ||
        !predict_case(job, &favourable, allowed, &range->high, error))
        return false;
    *range = (struct saving_range){
        allowed, clamp(range->low - CLOCK_STEP_SAVING / 2, 0, range->likely), range->likely,
        greater(range->high, range->likely + CLOCK_STEP_SAVING)};
    return true;
}

bool forecast_saving(const struct observed_job *job, const char *gpu_name,
                     struct saving_forecast *forecast, struct error *error)
{
    forecast->offer = (struct saving_range){0};
    return predict_range(job, gpu_name, FORECAST_SLOWDOWN, &forecast->by_default, error) &&
           (forecast->by_default.likely >= LITTLE_SAVING ||
            predict_range(job, gpu_name, OFFERED_SLOWDOWN, &forecast->offer, error));
}
