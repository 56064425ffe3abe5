/* The main job's saving over more seeds than the tests have time for. */
#include "support/virtual_job.h"

enum { FIRST_SEED = 2001, SEEDS = 60 };

struct spread {
    struct tally tally;
    double least, most;
};

static void note(struct spread *spread, double share)
{
    spread->least = spread->tally.count ? lesser(spread->least, share) : share;
    spread->most = spread->tally.count ? greater(spread->most, share) : share;
    tally_add(&spread->tally, share);
}

static void show(const char *name, const struct spread *spread)
{
    printf("  %-14s mean %6.2f%%, from %6.2f%% to %6.2f%%\n", name, 100 * spread->tally.mean,
           100 * spread->least, 100 * spread->most);
}

static void sweep(const char *title, struct scenario scenario, int seeds)
{
    static struct comparison runs;
    struct spread saving = {0}, slowdown = {0}, error = {0};
    long latest = 0;

    for (int seed = FIRST_SEED; seed < FIRST_SEED + seeds; seed++) {
        scenario.setup.seed = (uint64_t)seed;
        job_compare(&scenario, &runs);
        struct account account = ledger_headline(&runs.tuned.history.ledger);
        long first = runs.tuned.history.first_planned_step;

        latest = first > latest ? first : latest;
        note(&saving, true_saving(&runs, first, scenario.steps));
        note(&slowdown, true_slowdown(&runs, first, scenario.steps));
        note(&error, account_saving(&account).value - true_saving(&runs, first, scenario.steps));
    }
    printf("Simulated, %d seeds of %d steps: %s, planned by step %ld\n", seeds, scenario.steps,
           title, latest);
    show("saving", &saving);
    show("slowdown", &slowdown);
    show("report's error", &error);
}

TEST(sweep_seeds)
{
    SCRATCH(arena);
    struct scenario h100 = scenario_default(0);
    struct profile profile;

    h100.setup.model = "h100";
    h100.steps = 400;
    sweep("4 x 8 on throttled H100s", h100, SEEDS / 3);

    read_gpt3_profile(&arena, &profile);
    sweep("GPT-3 8 x 12 on A100s", scenario_gpt3(&profile, 0), SEEDS);
}

RUN_TESTS(T(sweep_seeds))
