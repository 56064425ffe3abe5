/* What a ramp of 1 kW/s costs a job that checkpoints, with and without the filler. */
#include "support/checkpointing_job.h"

#include <limits.h>
#include <math.h>

#include "base/environment.h"
#include "base/json.h"

enum { FIRST_SEED = 4001, USUAL_SEEDS = 8, DIPS = 6 };

#define RAMP_W_PER_S 1000

struct figures {
    double rise_w, fall_w;
    struct tally slowdown, more_energy, lost_s, predicted_lost_s, burned, reported;
};

static void add_run(struct figures *figures, const struct scenario *scenario,
                    const struct job_result *plain)
{
    static struct job_result run;
    const json_t *ramp = json_object_get(job_measure(scenario, &run)->summary.json, "ramp");
    struct cost free = plain->truth[scenario->steps - 1];
    double lost_s = run.truth[scenario->steps - 1].time_s - free.time_s;

    figures->rise_w = greater(figures->rise_w, run.swings.rise_w);
    figures->fall_w = greater(figures->fall_w, run.swings.fall_w);
    tally_add(&figures->slowdown, lost_s / free.time_s);
    tally_add(&figures->more_energy, run.ended.energy_j / plain->ended.energy_j - 1);
    tally_add(&figures->lost_s, lost_s / (DIPS + 1));
    tally_add(&figures->predicted_lost_s,
              number_at(json_object_get(ramp, "unsmoothed"), "lost_s") / (DIPS + 1));
    tally_add(&figures->burned, run.filler_j / (DIPS + 1));
    tally_add(&figures->reported, fmax(number_at(ramp, "filler_j"), 0) / (DIPS + 1));
}

static void print_figures(const char *name, const struct figures *figures)
{
    printf("%-18s %6.0f W %6.0f W %+7.2f%% %+7.2f%% %6.2f s %7.2f s %6.0f J %7.0f J\n", name,
           figures->rise_w, figures->fall_w, 100 * figures->slowdown.mean,
           100 * figures->more_energy.mean, figures->lost_s.mean, figures->predicted_lost_s.mean,
           figures->burned.mean, figures->reported.mean);
}

static void compare(int period)
{
    int seeds = environment("DRAWS") ? (int)environment_number("DRAWS") : USUAL_SEEDS;
    struct figures free = {0}, limited = {0}, filled = {0};
    static struct job_result plain;
    struct tally seconds = {0};

    for (int seed = FIRST_SEED; seed < FIRST_SEED + seeds; seed++) {
        struct scenario scenario =
            scenario_checkpointing((uint64_t)seed, period, (DIPS + 1) * period);

        job_run_plain(&scenario, &plain);
        tally_add(&seconds, plain.truth[scenario.steps - 1].time_s);
        free.rise_w = greater(free.rise_w, plain.swings.rise_w);
        free.fall_w = greater(free.fall_w, plain.swings.fall_w);
        scenario.ramp = (struct ramp_terms){RAMP_W_PER_S, 1, .fills = false};
        add_run(&limited, &scenario, &plain);
        scenario.ramp.fills = true;
        add_run(&filled, &scenario, &plain);
    }
    printf("A dip every %.0f s\n", seconds.mean / (DIPS + 1));
    print_figures("  unsmoothed", &free);
    print_figures("  --ramp 1kW/s", &limited);
    print_figures("  with --filler", &filled);
}

/* A pipeline's GPUs take turns, so its limits never quite lift. */
static void compare_pipeline(int microbatches, double window_s)
{
    static struct comparison runs;
    struct scenario scenario = scenario_checkpointing(FIRST_SEED, INT_MAX, 400 / microbatches);

    scenario.stages = 0;
    scenario.exposed_s = 0;
    scenario.forward_s = 0.02;
    scenario.microbatches = microbatches;
    job_run_plain(&scenario, &runs.plain);
    scenario.ramp = (struct ramp_terms){RAMP_W_PER_S, window_s, .fills = false};
    job_measure(&scenario, &runs.tuned);
    printf("A pipeline with %d microbatches and --window %.0fs: steady steps take %+.1f%%\n",
           microbatches, window_s, 100 * true_slowdown(&runs, scenario.steps / 2, scenario.steps));
}

/* The GPUs wait for each step's longest batch, so the job's own power swings beyond the ramp. */
static void compare_lengths(double forward_s, double spread)
{
    static struct comparison runs;
    struct scenario scenario = scenario_checkpointing(FIRST_SEED, INT_MAX, (int)(12 / forward_s));

    scenario.microbatches = 1;
    scenario.forward_s = forward_s;
    scenario.length_spread = spread;
    job_run_plain(&scenario, &runs.plain);
    printf("Lengths that vary by %.0f%%, in steps of %.1f s: steady steps take", 100 * spread,
           runs.plain.truth[scenario.steps - 1].time_s / scenario.steps);
    for (int window_s = 1; window_s <= 3; window_s += 2) {
        scenario.ramp = (struct ramp_terms){RAMP_W_PER_S, window_s, .fills = false};
        job_measure(&scenario, &runs.tuned);
        printf(" %+.1f%% (--window %ds)",
               100 * true_slowdown(&runs, scenario.steps / 2, scenario.steps), window_s);
    }
    printf("\n");
}

TEST(by_how_often_the_job_dips)
{
    printf(
        "Simulated, 8 H100s. The worst swings in 1 s, the whole job's cost, and that of each dip\n"
        "%-18s %8s %8s %8s %8s %8s %9s %8s %9s\n",
        "", "rise", "fall", "time", "energy", "lost", "predicted", "burned", "reported");
    compare(40);
    compare(150);
    for (int microbatches = 8; microbatches <= 32; microbatches *= 4) {
        compare_pipeline(microbatches, 1);
        compare_pipeline(microbatches, 3);
    }
    compare_lengths(0.05, 0.2);
    compare_lengths(0.25, 0.2);
    compare_lengths(0.25, 0.5);
}

RUN_TESTS(T(by_how_often_the_job_dips))
