/* The forecast of `measure` beside what `run` then saves, on jobs that it was not tuned on. */
#include <math.h>

#include "plan/files/pipeline_files.h"
#include "support/forecast_trial.h"

enum { FIRST_SEED = 3001, MEASURED_STEPS = 60, DRAWN_JOBS = 24 };

/* How the forecasts of several jobs did. */
struct forecasts {
    struct tally saved, held, width, error;
    double worst_miss;
};

static void note_forecast(struct forecasts *all, struct scenario scenario,
                          struct saving_range range)
{
    double saved = run_saving(scenario, range.allowed);
    double miss = greater(greater(range.low - saved, saved - range.high), 0);

    tally_add(&all->saved, saved);
    tally_add(&all->held, miss < 0.0005);
    tally_add(&all->width, range.high - range.low);
    tally_add(&all->error, range.likely - saved);
    all->worst_miss = greater(all->worst_miss, miss);
}

static void show_forecasts(const char *name, const struct forecasts *all)
{
    printf("%-28s %4ld %5.1f%% %4.0f %6.1f %+6.1f %9.1f %6.1f", name, all->saved.count,
           100 * all->saved.mean, all->held.mean * (double)all->held.count, 100 * all->width.mean,
           100 * all->error.mean, 100 * tally_deviation(&all->error), 100 * all->worst_miss);
}

/* The last column is the worst error in the share of GPU time that was spent waiting. */
TEST(forecasts_of_drawn_jobs)
{
    struct forecasts offers = {0};

    printf("Simulated, and in points: measure's forecast from %d steps, and run's saving\n"
           "%-28s %4s %6s %4s %6s %6s %9s %6s %6s\n",
           MEASURED_STEPS, "", "jobs", "saved", "held", "width", "bias", "deviation", "miss",
           "waits");
    for (enum job_kind kind = 0; kind < JOB_KINDS; kind++) {
        struct forecasts by_default = {0};
        double wait_error = 0;

        for (int seed = FIRST_SEED; seed < FIRST_SEED + DRAWN_JOBS; seed++) {
            struct scenario scenario = draw_job(kind, (uint64_t)seed);
            struct measurement measured = measure_job(scenario, MEASURED_STEPS, false);

            note_forecast(&by_default, scenario, measured.forecast.by_default);
            if (measured.forecast.offer.allowed > 0)
                note_forecast(&offers, scenario, measured.forecast.offer);
            if (!scenario.hides_passes || scenario.sizes != NO_SIZES) /* or it cannot be seen */
                wait_error = greater(
                    wait_error, fabs(measured.for_ranks + measured.in_bubbles - measured.idle));
        }
        show_forecasts(job_kind_names[kind], &by_default);
        printf(" %6.1f\n", 100 * wait_error);
    }
    show_forecasts("those offered 5%", &offers);
    printf("\n");
}

static void show_forecast(const char *name, struct scenario scenario)
{
    struct saving_forecast forecast = measure_job(scenario, MEASURED_STEPS, false).forecast;
    const struct saving_range ranges[] = {forecast.by_default, forecast.offer};

    for (int i = 0; i < COUNT_OF(ranges) && ranges[i].allowed > 0; i++)
        printf("  %-28s %3g%% allowed: %4.1f%% (%4.1f%% to %4.1f%%), and run saves %4.1f%%\n", name,
               100 * ranges[i].allowed, 100 * ranges[i].likely, 100 * ranges[i].low,
               100 * ranges[i].high, 100 * run_saving(scenario, ranges[i].allowed));
}

static void show_measured_gpus(const char *file, double idle_w)
{
    SCRATCH(arena);
    struct profile profile;
    struct error error;

    assert_ok(profile_read(shared_data(file).text, &arena, &profile, &error), &error);
    profile.idle_w = idle_w;
    printf("Simulated from %s\n", file);
    show_forecast("8 stages, 12 microbatches", scenario_gpt3(&profile, FIRST_SEED));

    struct scenario loop = scenario_measured_loop(&profile, FIRST_SEED);
    show_forecast("a balanced loop", loop);
    loop.length_spread = 0.3;
    loop.sizes = SIZES_BY_STEP;
    show_forecast("lengths that vary by 30%", loop);
}

TEST(forecasts_on_measured_gpus)
{
    show_measured_gpus("pipeline/gpt3-175b-a100.csv", 83.64);
    show_measured_gpus("pipeline/gpt3-175b-a40.csv", 70.38);
}

RUN_TESTS(T(forecasts_of_drawn_jobs), T(forecasts_on_measured_gpus))
