/*
 * Whatever the job, the GPUs, their delay and the noise, `run` keeps to the allowed slowdown. It is
 * judged by the simulator's own totals, over all steps but the probes.
 *
 * DRAWS=N in the environment makes N draws, and FIRST_SEED=N starts from that seed.
 */
#include "support/virtual_job.h"

#include <math.h>

#include "base/environment.h"
#include "base/random.h"
#include "support/draw.h"

enum { USUAL_DRAWS = 24, STEPS = 500, GPUS_MAX = 8 };

#define TOLERANCE 0.002

/* What the drawn job does besides what its scenario says. */
static struct {
    uint64_t seed;
    double step_noise; /* of each GPU's work, from step to step */
    double stage_load[GPUS_MAX], gpu_load[GPUS_MAX];
} drawn;

static void shape_work(int step, struct work *work)
{
    struct random random = random_stream(drawn.seed, (uint64_t)step + 1);

    for (int i = 0; i < GPUS_MAX; i++) {
        work->forward_s[i] *= drawn.stage_load[i];
        work->backward_s[i] *= drawn.stage_load[i];
        work->load[i] = drawn.gpu_load[i] * exp(drawn.step_noise * random_normal(&random));
    }
}

static void draw_loop(struct random *random, struct scenario *scenario)
{
    bool uneven = random_below(random, 3) == 0;

    scenario->stages = 1;
    scenario->setup.gpus = 1 << random_below(random, 3);
    scenario->microbatches = 1 + random_below(random, 4);
    scenario->forward_s = draw_log_between(random, 0.03, 0.4) / scenario->microbatches;
    scenario->optimizer_s = draw_log_between(random, 0.002, 0.06);
    scenario->hides_passes = random_below(random, 5) == 0;
    scenario->waits_in_forward = random_below(random, 5) == 0;
    for (int gpu = 1; uneven && gpu < GPUS_MAX; gpu++)
        drawn.gpu_load[gpu] = draw_between(random, 0.7, 1);
}

static void draw_pipeline(struct random *random, struct scenario *scenario)
{
    scenario->stages = 2 + random_below(random, 3);
    scenario->setup.gpus = scenario->stages * (random_below(random, 5) == 0 ? 2 : 1);
    scenario->microbatches = 2 + random_below(random, 9);
    scenario->forward_s = draw_log_between(random, 0.06, 0.6) / (scenario->microbatches + 2);
    for (int stage = 0; stage < scenario->stages; stage++)
        drawn.stage_load[stage] = draw_between(random, 0.8, 1.1);
}

static struct scenario draw_scenario(uint64_t seed)
{
    static const char *const models[] = {"a100", "h100", "gddr"};
    static const double slowdowns[] = {0.005, 0.005, 0.005, 0.02, 0.05, 0.1};
    struct random random = random_stream(seed, 0);
    struct scenario scenario = scenario_default(seed);

    drawn.seed = seed;
    for (int i = 0; i < GPUS_MAX; i++)
        drawn.stage_load[i] = drawn.gpu_load[i] = 1;
    (random_below(&random, 2) ? draw_loop : draw_pipeline)(&random, &scenario);
    scenario.setup.model = models[random_below(&random, COUNT_OF(models))];
    scenario.setup.switch_s = draw_log_between(&random, 0.001, 0.02);
    scenario.setup.settling_s = random_below(&random, 5) ? draw_between(&random, 0, 0.2) : 0;
    scenario.slowdown = slowdowns[random_below(&random, COUNT_OF(slowdowns))];
    scenario.pass_noise = random_below(&random, 2) ? draw_log_between(&random, 0.003, 0.05) : 0;
    drawn.step_noise = random_below(&random, 2) ? draw_log_between(&random, 0.002, 0.06) : 0;
    scenario.shape_work = shape_work;
    scenario.steps = STEPS;
    return scenario;
}

/* A loop on batches of varying length, which waits and gives its sizes in any of the known ways. */
static struct scenario draw_varying(uint64_t seed)
{
    struct scenario scenario = draw_scenario(seed);
    struct random random = random_stream(seed, ~(uint64_t)0);

    for (int i = 0; i < GPUS_MAX; i++)
        drawn.stage_load[i] = 1;
    draw_loop(&random, &scenario);
    for (int i = 0, differ = random_below(&random, 2); i < GPUS_MAX; i++)
        drawn.gpu_load[i] = draw_between(&random, differ ? 0.97 : 1, 1);
    scenario.setup.gpus = 2 + random_below(&random, GPUS_MAX - 1);
    scenario.hides_passes = false;
    scenario.length_spread = draw_log_between(&random, 0.03, 0.7);
    scenario.sizes = random_below(&random, 2) ? SIZES_BY_STEP : random_below(&random, 3);
    scenario.keeps_pace = random_below(&random, 2);
    scenario.waits_first = random_below(&random, 5) == 0;
    scenario.layers = random_below(&random, 4) ? 0 : 4;
    scenario.exposed_s = draw_log_between(&random, 0.001, 0.05);
    scenario.steps = STEPS / 2;
    return scenario;
}

static void name_case(const struct scenario *scenario)
{
    set_case("FIRST_SEED=%d: %d %s, %d stages x %d of %.0f ms%s%s%s, changes of %.0f + %.0f ms, "
             "noise %.1f%% a pass and %.1f%% a step, %g%% allowed",
             (int)drawn.seed, scenario->setup.gpus, scenario->setup.model, scenario->stages,
             scenario->microbatches, 1e3 * scenario->forward_s,
             scenario->hides_passes ? ", hidden" : "",
             scenario->waits_in_forward ? ", waiting inside" : "",
             drawn.gpu_load[1] < 1 ? ", uneven" : "", 1e3 * scenario->setup.switch_s,
             1e3 * scenario->setup.settling_s, 100 * scenario->pass_noise, 100 * drawn.step_noise,
             100 * scenario->slowdown);
}

/*
 * The simulator's steps end as stage 0 finishes its passes, and a probe's clock lasts a little
 * longer than its step. So the steps up to a delay after a probe are left out with it.
 */
static double slowdown_without_probes(const struct scenario *scenario,
                                      const struct comparison *runs)
{
    double tuned_s = 0, plain_s = 0, probed_until_s = 0;

    for (int step = 1; step < scenario->steps; step++) {
        const struct cost *tuned = &runs->tuned.truth[step], *plain = &runs->plain.truth[step];

        if (runs->tuned.probed[step])
            probed_until_s = tuned->time_s + scenario->setup.settling_s + scenario->setup.switch_s;
        if (step < runs->tuned.history.first_planned_step || tuned[-1].time_s < probed_until_s)
            continue;
        tuned_s += tuned->time_s - tuned[-1].time_s;
        plain_s += plain->time_s - plain[-1].time_s;
    }
    return tuned_s / plain_s - 1;
}

static struct comparison runs;

/* Returns by how much the job exceeded its allowed slowdown. */
static double check(const struct scenario *scenario)
{
    name_case(scenario);
    job_compare(scenario, &runs);
    double excess = slowdown_without_probes(scenario, &runs) - scenario->slowdown;

    assert_between(excess, -INFINITY, TOLERANCE);
    assert_int_equal(runs.tuned.obstacles, !runs.tuned.history.first_planned_step);
    assert_int_equal(runs.tuned.locked_gpus, 0);
    return excess;
}

static void check_draws(struct scenario (*draw)(uint64_t seed), int usual_draws)
{
    int first = environment("FIRST_SEED") ? (int)environment_number("FIRST_SEED") : 1;
    int draws = environment("DRAWS") ? (int)environment_number("DRAWS") : usual_draws;
    struct tally savings = {0};
    double worst = -INFINITY;

    for (int seed = first; seed < first + draws; seed++) {
        struct scenario scenario = draw((uint64_t)seed);

        worst = greater(worst, check(&scenario));
        tally_add(&savings, true_saving(&runs, 1, scenario.steps));
    }
    print_message("simulated: %d draws, at worst %+.2f points over; %.2f%% saved on average\n",
                  draws, 100 * worst, 100 * savings.mean);
}

TEST(no_job_exceeds_its_allowed_slowdown)
{
    check_draws(draw_scenario, USUAL_DRAWS);
}

TEST(nor_does_one_whose_batches_vary)
{
    check_draws(draw_varying, USUAL_DRAWS / 2);
}

/* In these draws the layers' waits hide the noise, the first steps do, or it takes all the room. */
TEST(nor_does_one_that_is_noisier_than_it_seems)
{
    static const uint64_t seeds[] = {1362, 1368, 1735};

    for (int i = 0; i < COUNT_OF(seeds); i++) {
        struct scenario scenario = draw_varying(seeds[i]);

        check(&scenario);
    }
}

RUN_TESTS(T(no_job_exceeds_its_allowed_slowdown), T(nor_does_one_whose_batches_vary),
          T(nor_does_one_that_is_noisier_than_it_seems))
