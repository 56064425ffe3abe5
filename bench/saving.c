/* What each kind of job saves, over more seeds and steps than the tests have time for. */
#include "support/virtual_job.h"

#include "base/text.h"

enum { FIRST_SEED = 2001, SEEDS = 60 };

/* Clocks act as their calls return, or 60 ms later, as is reported of H100s. */
static const double settlings_s[] = {0, 0.06};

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

static void sweep_seeds(const char *title, struct scenario scenario, int seeds)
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
    printf("Simulated, %d seeds of %d steps: %s, settling in %g ms, planned by step %ld\n", seeds,
           scenario.steps, title, 1e3 * scenario.setup.settling_s, latest);
    show("saving", &saving);
    show("slowdown", &slowdown);
    show("report's error", &error);
}

static void sweep(const char *title, struct scenario scenario, int seeds)
{
    for (int i = 0; i < COUNT_OF(settlings_s); i++) {
        scenario.setup.settling_s = settlings_s[i];
        sweep_seeds(title, scenario, seeds);
    }
}

TEST(pipelines)
{
    SCRATCH(arena);
    struct scenario h100 = scenario_default(0);
    struct profile profile;

    h100.setup.model = "h100";
    h100.steps = 400;
    sweep("4 x 8 on throttled H100s", h100, SEEDS / 3);
    h100.forward_s = 0.015;
    sweep("the same with forward passes of 15 ms", h100, SEEDS / 3);

    read_gpt3_profile(&arena, &profile);
    struct scenario gpt3 = scenario_gpt3(&profile, 0);
    sweep("GPT-3 8 x 12 on A100s", gpt3, SEEDS);
    gpt3.slowdown = 0.05;
    sweep("the same at 5%", gpt3, SEEDS / 6);
}

static void sweep_slowdowns(const char *name, struct scenario scenario)
{
    static const double allowances[] = {0.005, 0.02, 0.05, 0.1};
    char title[MESSAGE_SIZE];

    for (int i = 0; i < COUNT_OF(allowances); i++) {
        scenario.slowdown = allowances[i];
        text_format(title, sizeof title, "%s at %g%%", name, 100 * scenario.slowdown);
        sweep(title, scenario, SEEDS / 6);
        printf("  the best fixed clock saves %.2f%%\n", 100 * best_fixed_saving(scenario));
    }
}

static void lighten_three_ranks(int step, struct work *work)
{
    (void)step;
    work->load[0] = work->load[1] = work->load[2] = 0.8;
}

TEST(loops)
{
    SCRATCH(arena);
    struct scenario h100 = scenario_loop(0);
    struct profile profile;

    h100.setup.model = "h100";
    sweep_slowdowns("a balanced loop on throttled H100s", h100);

    read_gpt3_profile(&arena, &profile);
    struct scenario balanced = scenario_measured_loop(&profile, 0), hidden = balanced;
    struct scenario uneven = balanced;
    hidden.hides_passes = true;
    uneven.shape_work = lighten_three_ranks;
    sweep_slowdowns("a balanced loop on A100s", balanced);
    sweep_slowdowns("the same with hidden passes", hidden);
    sweep_slowdowns("the same with 20% less work on three of four ranks", uneven);
}

enum { ONSET = 30, RESPONSE = 4 };

static void slow_one_replica(int step, struct work *work)
{
    for (int gpu = 0; step >= ONSET && gpu < 8; gpu++)
        work->load[gpu] = 1.2;
}

/* Long enough to hold one of the baseline checks, at their usual rate. */
TEST(straggler)
{
    SCRATCH(arena);
    static struct comparison runs;
    struct profile profile;

    read_gpt3_profile(&arena, &profile);
    struct scenario scenario = scenario_gpt3_replicas(&profile, FIRST_SEED);
    int first = ONSET + RESPONSE;
    scenario.shape_work = slow_one_replica;
    scenario.steps = first + 97;
    for (int i = 0; i < COUNT_OF(settlings_s); i++) {
        scenario.setup.settling_s = settlings_s[i];
        job_compare(&scenario, &runs);
        printf("Simulated, steps %d to %d: 16 replicas of GPT-3 8 x 96, one 20%% slow from step "
               "%d, settling in %g ms\n"
               "  saving %.2f%%, slowdown %.2f%%; before that step, saving %.2f%%\n",
               first, scenario.steps - 1, ONSET, 1e3 * settlings_s[i],
               100 * true_saving(&runs, first, scenario.steps),
               100 * true_slowdown(&runs, first, scenario.steps),
               100 * true_saving(&runs, runs.tuned.history.first_planned_step, ONSET));
    }
}

RUN_TESTS(T(pipelines), T(loops), T(straggler))
