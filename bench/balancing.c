/*
 * What fine-tuning on batches of varying length saves, beside an oracle and the best power limit.
 */
#include "support/varying_job.h"

#include <math.h>

#include "base/phrase.h"

enum { FIRST_SEED = 2001, SEEDS = 20 };

static void print_heading(const char *title)
{
    printf("Simulated, %d seeds, from the first plan on: %s\n"
           "%-28s %7s %7s %7s %7s %9s %7s %5s\n",
           SEEDS, title, "", "saving", "least", "oracle", "limit", "slowdown", "error", "plan");
}

/* The slowdown, the report's error and the step of the first plan are the worst of any seed. */
static void sweep(const char *name, struct scenario scenario)
{
    static struct comparison runs;
    struct tally saving = {0}, oracle = {0};
    double least = INFINITY, slowdown = 0, error = 0;
    long latest = 0;

    for (int seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++) {
        scenario.setup.seed = (uint64_t)seed;
        job_compare(&scenario, &runs);
        struct account account = ledger_headline(&runs.tuned.history.ledger);
        long first = runs.tuned.history.first_planned_step;
        double saved = true_saving(&runs, first, scenario.steps);

        tally_add(&saving, saved);
        tally_add(&oracle, oracle_saving(&scenario));
        least = lesser(least, saved);
        slowdown = greater(slowdown, true_slowdown(&runs, first, scenario.steps));
        error = greater(error, fabs(account_saving(&account).value - saved));
        latest = first > latest ? first : latest;
    }
    printf("%-28s %6.1f%% %6.1f%% %6.1f%% %6.1f%% %8.2f%% %7.2f %5ld\n", name, 100 * saving.mean,
           100 * least, 100 * oracle.mean, 100 * best_limit_saving(scenario), 100 * slowdown,
           100 * error, latest);
}

TEST(by_gpus_variation_and_switch_time)
{
    static const double spreads[] = {0.15, 0.3}, switches_s[] = {0.005, 0.06};
    struct scenario scenario = scenario_varying(0);

    print_heading("DDP on H100s");
    for (scenario.setup.gpus = 2; scenario.setup.gpus <= 16; scenario.setup.gpus *= 2)
        for (int i = 0; i < COUNT_OF(spreads); i++)
            for (int k = 0; k < COUNT_OF(switches_s); k++) {
                scenario.length_spread = spreads[i];
                scenario_set_switch(&scenario, switches_s[k]);
                sweep(phrase_format("%d GPUs, %g%%, %g ms", scenario.setup.gpus, 100 * spreads[i],
                                    1e3 * switches_s[k])
                          .text,
                      scenario);
            }
}

static void sweep_kinds(const char *title, const struct scenario usual)
{
    struct scenario scenario = usual, accumulating = usual;

    print_heading(title);
    scenario.slowdown = 0.05;
    sweep("5% allowed", scenario);
    scenario = usual;
    scenario.layers = 8;
    sweep("waits in each layer", scenario);
    scenario = usual;
    scenario.sizes = NO_SIZES;
    sweep("no sizes", scenario);
    scenario = usual;
    scenario.pass_noise = 0.02;
    sweep("2% noise in each pass", scenario);
    scenario = usual;
    scenario.nodes = 2;
    scenario.keeps_pace = true;
    scenario.merge_period_s = 0.1;
    sweep("two nodes, 0.1 s apart", scenario);

    accumulating.microbatches = 4;
    accumulating.forward_s /= accumulating.microbatches;
    sweep("4 microbatches", accumulating);
    scenario = accumulating;
    scenario.waits_in_forward = true;
    sweep("the same, gathering", scenario);
    scenario = accumulating;
    scenario.sizes = SIZES_BY_MICROBATCH;
    scenario.keeps_pace = true;
    sweep("the same, fetched singly", scenario);
}

/* The oracle is that of the same lengths in a job that waits only before its optimizer. */
TEST(by_kind_of_job)
{
    struct scenario scenario = scenario_varying(0);

    sweep_kinds("8 H100s, 30%, 5 ms", scenario);
    scenario_set_switch(&scenario, 0.06);
    sweep_kinds("8 H100s, 30%, 60 ms", scenario);
}

RUN_TESTS(T(by_gpus_variation_and_switch_time), T(by_kind_of_job))
