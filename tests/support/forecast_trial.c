#include "support/forecast_trial.h"

#include "support/draw.h"
#include "support/varying_job.h"

enum { GPUS_MAX = 8, FIRST_WATCHED = 2 };

const char *const job_kind_names[JOB_KINDS] = {
    [PIPELINE] = "pipeline",
    [LIGHTER_PIPELINE] = "pipeline, a lighter replica",
    [BALANCED_LOOP] = "balanced loop",
    [LIGHTER_RANKS] = "loop, lighter ranks",
    [HIDDEN_PASSES] = "only steps marked",
    [ONE_GPU] = "one GPU",
    [VARYING_DDP] = "varying, DDP",
    [VARYING_GATHERED] = "varying, waits in passes",
    [VARYING_FSDP] = "varying, FSDP",
    [LATE_SIZES] = "varying, fetched singly",
    [WITHOUT_SIZES] = "varying, no sizes",
};

/* A scenario's callbacks have no argument to carry these in. */
static double stage_loads[GPUS_MAX], gpu_loads[GPUS_MAX];
static struct {
    int gpus;
    double from_s, to_s;
    double busy_before_s, busy_s; /* of all those GPUs */
} watched;

static void apply_loads(int step, struct work *work)
{
    (void)step;
    for (int i = 0; i < GPUS_MAX; i++) {
        work->forward_s[i] *= stage_loads[i];
        work->backward_s[i] *= stage_loads[i];
        work->load[i] = gpu_loads[i];
    }
}

static void draw_pipeline(struct random *random, bool lighter, struct scenario *scenario)
{
    double load = draw_between(random, 0.75, 0.95);

    scenario->stages = 2 + random_below(random, 3);
    scenario->setup.gpus = scenario->stages * (1 + lighter);
    scenario->microbatches = 4 + random_below(random, 9);
    scenario->forward_s = draw_log_between(random, 0.02, 0.1);
    scenario->steps = 160;
    for (int stage = 0; stage < scenario->stages; stage++) {
        stage_loads[stage] = draw_between(random, 0.85, 1.05);
        gpu_loads[scenario->stages + stage] = load;
    }
}

static void draw_loop(struct random *random, enum job_kind kind, struct scenario *scenario)
{
    bool varies = kind >= VARYING_DDP ||
                  ((kind == HIDDEN_PASSES || kind == ONE_GPU) && random_below(random, 2));

    scenario->stages = 1;
    scenario->setup.gpus = kind == ONE_GPU ? 1 : 2 << random_below(random, 3);
    scenario->microbatches = (kind == LATE_SIZES ? 2 : 1) << random_below(random, 3);
    scenario->forward_s = draw_log_between(random, 0.08, 0.4) / scenario->microbatches;
    scenario->optimizer_s = draw_log_between(random, 0.005, 0.04);
    scenario->exposed_s = draw_log_between(random, 0.002, 0.03);
    scenario->steps = 260;
    scenario->hides_passes = kind == HIDDEN_PASSES;
    scenario->length_spread = varies ? draw_between(random, 0.1, 0.45) : 0;
    scenario->sizes = kind == LATE_SIZES                               ? SIZES_BY_MICROBATCH
                      : kind == WITHOUT_SIZES                          ? NO_SIZES
                      : kind >= VARYING_DDP || random_below(random, 3) ? SIZES_BY_STEP
                                                                       : NO_SIZES;
    scenario->keeps_pace = kind == LATE_SIZES || random_below(random, 2);
    scenario->waits_first = kind == VARYING_GATHERED && random_below(random, 3) == 0;
    scenario->waits_in_forward = kind == VARYING_GATHERED && !scenario->waits_first;
    scenario->layers = kind == VARYING_FSDP ? 6 : 0;
    for (int gpu = 1; kind == LIGHTER_RANKS && gpu < GPUS_MAX; gpu++)
        gpu_loads[gpu] = gpu == 1 || random_below(random, 2) ? draw_between(random, 0.65, 0.95) : 1;
}

struct scenario draw_job(enum job_kind kind, uint64_t seed)
{
    struct random random = random_stream(seed, kind);
    struct scenario scenario = scenario_default(seed);

    for (int i = 0; i < GPUS_MAX; i++)
        stage_loads[i] = gpu_loads[i] = 1;
    if (kind <= LIGHTER_PIPELINE)
        draw_pipeline(&random, kind == LIGHTER_PIPELINE, &scenario);
    else
        draw_loop(&random, kind, &scenario);
    scenario.setup.model = seed & 1 ? "h100" : "a100";
    scenario_set_switch(&scenario, seed & 2 ? 0.065 : 0.005);
    scenario.pass_noise = random_below(&random, 3) ? 0 : draw_between(&random, 0.003, 0.02);
    scenario.shape_work = apply_loads;
    set_case("%s, seed %d", job_kind_names[kind], (int)seed);
    return scenario;
}

static void watch_gpus(int step, struct sim_world *world)
{
    watched.to_s = world->now_s;
    watched.busy_s = 0;
    for (int gpu = 0; gpu < watched.gpus; gpu++)
        watched.busy_s += world->gpus[gpu].busy_s;
    if (step + 1 == FIRST_WATCHED) {
        watched.from_s = watched.to_s;
        watched.busy_before_s = watched.busy_s;
    }
}

struct measurement measure_job(struct scenario scenario, int steps, bool tunes)
{
    static struct job_result result;

    scenario.steps = steps;
    scenario.on_step = watch_gpus;
    watched.gpus = scenario.setup.gpus - scenario.unseen_ranks;

    const struct virtual_session *run = (tunes ? job_run : job_measure)(&scenario, &result);
    const struct event_totals *totals = run->summary.job.event_totals;
    double gpu_s = watched.gpus * (watched.to_s - watched.from_s);
    double idle_j = 0, energy_j = 0;

    require(totals);
    for (const struct sim_gpu *gpu = run->world->gpus; gpu < run->world->gpus + watched.gpus;
         gpu++) {
        idle_j += (gpu->at_s - gpu->busy_s) * gpu->idle_w[0];
        energy_j += gpu->energy_j;
    }
    return (struct measurement){totals->forecast,
                                run->warnings,
                                totals->waited_s[WAIT_RANKS] / gpu_s,
                                totals->waited_s[WAIT_PIPELINE] / gpu_s,
                                1 - (watched.busy_s - watched.busy_before_s) / gpu_s,
                                run->summary.findings,
                                idle_j / energy_j};
}

double run_saving(struct scenario scenario, double allowed)
{
    static struct comparison runs;

    scenario.slowdown = allowed;
    job_compare(&scenario, &runs);

    long first = runs.tuned.history.first_planned_step;
    return true_saving(&runs, first ? first : 1, scenario.steps);
}
