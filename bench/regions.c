/* What `run --kernels` saves on the simulated transformer, by the simulator's own totals. */
#include <stdio.h>

#include "support/virtual_kernels.h"

enum { SEEDS = 3, SEQUENCES = 1 };

static const struct job_kind {
    const char *name;
    int stages;
    bool hides_passes;
    double slowdown;
    int steps, judged_steps;
} kinds[] = {
    {"passes hidden", 1, true, 0.006, 450, 300},
    {"passes hidden", 1, true, 0.02, 450, 300},
    {"passes marked", 1, false, 0.006, 450, 300},
    {"4 stages x 8", 4, false, 0.006, 160, 40},
};

static const double switches_s[] = {0, 0.0001, 0.001, 0.005, 0.02};

struct figures {
    struct tally saving, slowdown, predicted;
    int in_use;
};

static void add_run(const struct job_kind *kind, const struct scenario *scenario,
                    struct figures *figures)
{
    static struct comparison runs;
    const struct region_history *regions = &runs.tuned.history.regions;
    int first = kind->steps - kind->judged_steps;

    job_compare(scenario, &runs);
    tally_add(&figures->saving, 100 * true_saving(&runs, first, kind->steps));
    tally_add(&figures->slowdown, 100 * true_slowdown(&runs, first, kind->steps));
    tally_add(&figures->predicted, 100 * regions->saving);
    figures->in_use += regions->scheduled > 0;
}

static void print_row(const struct job_kind *kind, double switch_s)
{
    struct figures coarse = {0}, fine = {0};

    for (int seed = 1; seed <= SEEDS; seed++) {
        struct scenario scenario = scenario_transformer(kind->stages, SEQUENCES, seed);

        scenario.setup.switch_s = switch_s;
        scenario.hides_passes = kind->hides_passes;
        scenario.slowdown = kind->slowdown;
        scenario.steps = kind->steps;
        scenario.memory_clock = true;
        add_run(kind, &scenario, &fine);
        scenario.by_region = false;
        add_run(kind, &scenario, &coarse);
    }
    printf("%-14s %5.1f%% %5g ms  %6.2f%% %5.2f%%  %6.2f%% %5.2f%%  %8.2f%%  %d of %d\n",
           kind->name, 100 * kind->slowdown, 1e3 * switch_s, coarse.saving.mean,
           coarse.slowdown.mean, fine.saving.mean, fine.slowdown.mean, fine.predicted.mean,
           fine.in_use, SEEDS);
    fflush(stdout);
}

int main(void)
{
    puts("Simulated savings and slowdowns, as means over the seeds:\n"
         "job           allowed   change             run       --kernels  predicted  regions used");
    for (int kind = 0; kind < COUNT_OF(kinds); kind++)
        for (int i = 0; i < COUNT_OF(switches_s); i++)
            print_row(&kinds[kind], switches_s[i]);
    return 0;
}
