/* How well pauses hold a budget of 70% over 1 s, and how near they come to ideal pausing. */
#include "support/paused_job.h"

#include <math.h>
#include <stdlib.h>

#include "base/environment.h"

#define H100_SLOWDOWN 1.07 /* of a pass that its power limit throttles */

enum { FIRST_SEED = 3001, USUAL_SEEDS = 12 };

/* The seeds take turns with A100s and H100s, and with hosts that run ahead and that do not. */
static void sweep(const char *name, int gpus, double pass_s, int microbatches, double spread)
{
    int seeds = environment("DRAWS") ? (int)environment_number("DRAWS") : USUAL_SEEDS;
    struct tally over = {0}, reported = {0}, of_ideal = {0};
    double most_over = 0, least = INFINITY;

    for (int seed = FIRST_SEED; seed < FIRST_SEED + seeds; seed++) {
        struct paused_job job = paused_job_default((uint64_t)seed);

        job.scenario.setup.gpus = gpus;
        job.scenario.setup.model = seed % 2 ? "a100" : "h100";
        job.scenario.keeps_pace = seed / 2 % 2;
        job.scenario.forward_s *= pass_s / 0.1 / (seed % 2 ? 1 : H100_SLOWDOWN);
        job.scenario.microbatches = microbatches;
        job.scenario.length_spread = spread;

        struct pausing_truth truth = paused_job_run(&job);
        tally_add(&over, truth.over);
        tally_add(&reported, truth.reported.over);
        tally_add(&of_ideal, truth.of_ideal);
        most_over = greater(most_over, truth.over);
        least = lesser(least, truth.of_ideal);
    }
    printf("%-20s %4d %4.0f ms %4d %6.2f %6.2f%% %6.2f%% %7.2f%% %7.1f%% %6.1f%%\n", name, gpus,
           1000 * pass_s, microbatches, spread, 100 * over.mean, 100 * most_over,
           100 * reported.mean, 100 * of_ideal.mean, 100 * least);
}

TEST(by_gpus_passes_and_variation)
{
    printf("Simulated, 60 s each\n%-20s %4s %7s %4s %6s %7s %7s %8s %8s %7s\n", "", "GPUs", "pass",
           "acc.", "spread", "over", "worst", "reported", "of ideal", "least");
    for (int gpus = 1; gpus <= 2; gpus++) {
        sweep("short passes", gpus, 0.01, 1, 0);
        sweep("middling passes", gpus, 0.06, 1, 0);
        sweep("middling passes", gpus, 0.085, 2, 0);
        sweep("long passes", gpus, 0.1, 1, 0);
        sweep("long steps", gpus, 0.1, 12, 0);
        sweep("varying lengths", gpus, 0.05, 1, 0.3);
        sweep("varying, long steps", gpus, 0.05, 16, 0.3);
        sweep("varying, long passes", gpus, 0.1, 2, 0.3);
    }
    sweep("varying lengths", 8, 0.05, 4, 0.3);
}

RUN_TESTS(T(by_gpus_passes_and_variation))
