/* What it is worth to plan for slow clock changes, against planning as if they were instant. */
#include "support/virtual_job.h"

enum { FIRST_SEED = 3001, SEEDS = 6 };

static const double switch_times_s[] = {0.005, 0.02, 0.1};

static void show_runs(struct scenario scenario)
{
    static struct comparison runs;
    struct tally saving = {0}, slowdown = {0};
    int backoffs = 0;

    for (int seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++) {
        scenario.setup.seed = (uint64_t)seed;
        job_compare(&scenario, &runs);
        long first = runs.tuned.history.first_planned_step;

        tally_add(&saving, true_saving(&runs, first, scenario.steps));
        tally_add(&slowdown, true_slowdown(&runs, first, scenario.steps));
        backoffs += runs.tuned.history.backoffs;
    }
    printf("  %6.2f%% %8.2f%% %9.1f", 100 * saving.mean, 100 * slowdown.mean,
           (double)backoffs / SEEDS);
}

static void compare(const char *title, struct scenario scenario)
{
    printf("Simulated, mean of %d seeds of %d steps: %s\n", SEEDS, scenario.steps, title);
    printf("  %6s  %27s  %27s\n", "", "planned for", "ignored");
    printf("  change   saving  slowdown back-offs   saving  slowdown back-offs\n");
    for (int i = 0; i < COUNT_OF(switch_times_s); i++) {
        scenario.setup.switch_s = switch_times_s[i];
        printf("  %3.0f ms", 1e3 * switch_times_s[i]);
        scenario.ignores_switching = false;
        show_runs(scenario);
        scenario.ignores_switching = true;
        show_runs(scenario);
        putchar('\n');
    }
}

TEST(compare_switch_times)
{
    SCRATCH(arena);
    struct profile profile;

    compare("4 x 8 on A100s", scenario_default(0));
    read_gpt3_profile(&arena, &profile);
    compare("GPT-3 8 x 12 on A100s", scenario_gpt3(&profile, 0));
}

RUN_TESTS(T(compare_switch_times))
