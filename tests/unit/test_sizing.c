/* Composing, staggering and sizing, against brute force and cases that can be worked by hand. */
#include "support/support.h"

#include "base/random.h"
#include "site/sizing/sizing.h"
#include "site/sizing/stagger.h"

enum { TRACES_MAX = 3, COPIES_MAX = 6, TICKS_MAX = 24, HORIZON_MAX = 40 };

struct small_mix {
    struct mix mix;
    struct job_trace traces[TRACES_MAX];
    double power_w[TRACES_MAX][TICKS_MAX];
    struct stagger_goal goal;
};

/* Traces may be longer than the horizon, and shorter than the window or the longest delay. */
static void draw_mix(int seed, struct small_mix *small)
{
    struct random random = random_stream(8, seed);

    set_case("seed %d", seed);
    small->mix = (struct mix){small->traces, 1 + seed % TRACES_MAX, .rate = 1 + seed % 2};
    for (int i = 0; i < small->mix.trace_count; i++) {
        small->traces[i] = (struct job_trace){"",
                                              i ? 1 : 2,
                                              1,
                                              700,
                                              small->power_w[i],
                                              1 + random_below(&random, TICKS_MAX),
                                              small->mix.rate};
        small->mix.copies += small->traces[i].copies;
        for (int tick = 0; tick < TICKS_MAX; tick++)
            small->power_w[i][tick] = 100 + 600 * random_uniform(&random);
    }
    small->goal = (struct stagger_goal){.window = 1 + random_below(&random, 6), .seed = 1};
    small->goal.horizon = 6 + random_below(&random, HORIZON_MAX - 6);
    small->goal.max_delay_s = random_below(&random, 6);
}

static double power_at(const struct mix *mix, const int *delays_s, long tick)
{
    double power_w = 0;

    for (int i = 0; i < mix->trace_count; i++)
        for (int copy = 0; copy < mix->traces[i].copies; copy++) {
            long period = mix->traces[i].ticks, at = tick - (long)mix->rate * *delays_s++;
            power_w += mix->traces[i].power_w[(at + 100 * period) % period];
        }
    return power_w;
}

static double peak_of(const struct small_mix *small, const int *delays_s)
{
    double energy[HORIZON_MAX + 1] = {0}, peak_w = 0;
    long window = small->goal.window;

    for (long end = 1; end <= small->goal.horizon; end++) {
        energy[end] = energy[end - 1] + power_at(&small->mix, delays_s, end - 1);
        if (end >= window)
            peak_w = greater(peak_w, (energy[end] - energy[end - window]) / (double)window);
    }
    return peak_w;
}

static double try_every_stagger(const struct small_mix *small)
{
    int delays_s[COPIES_MAX] = {0}, copies = small->mix.copies;
    double least_w = INFINITY;

    for (int digit = 0; digit < copies;) {
        least_w = lesser(least_w, peak_of(small, delays_s));
        for (digit = 0; digit < copies && ++delays_s[digit] > small->goal.max_delay_s; digit++)
            delays_s[digit] = 0;
    }
    return least_w;
}

TEST(small_mixes_get_the_best_stagger)
{
    for (int seed = 0; seed < 30; seed++) {
        struct small_mix small;
        int delays_s[COPIES_MAX];
        double power_w[HORIZON_MAX], spare[HORIZON_MAX];
        struct error error;

        draw_mix(seed, &small);
        require(stagger(&small.mix, small.goal, delays_s, &error));
        for (int i = 0; i < small.mix.copies; i++)
            assert_between(delays_s[i], 0, small.goal.max_delay_s);
        assert_near(peak_of(&small, delays_s), try_every_stagger(&small), 1e-6);

        mix_compose(&small.mix, delays_s, small.goal.horizon, power_w, spare);
        for (long tick = 0; tick < small.goal.horizon; tick++)
            assert_near(power_w[tick], power_at(&small.mix, delays_s, tick), 1e-9);
    }
}

enum { LONG_TICKS = 4000 };

/* Four copies of a job that draws 100 W, and for one second in ten 500 W. */
static void size_pulses(double risk, double budget_w, struct arena *arena, struct sizing *sizing,
                        struct warnings *warnings)
{
    double *power_w = NEW(arena, double, LONG_TICKS);
    struct job_trace trace = {"pulses", 4, 2, 300, power_w, LONG_TICKS, 1};
    struct mix mix = {CLONE(arena, &trace, 1), 1, 4, 1, false};
    struct sizing_terms terms = {{1, 10}, 2, 100, 0, risk, 0.02, budget_w, 4e6, NO_TARIFF, 1};
    struct error error;

    require(!arena->failed);
    for (int tick = 0; tick < LONG_TICKS; tick++)
        power_w[tick] = tick % 10 ? 100 : 500;
    require(sizing_terms_check(&terms, &error) &&
            sizing_make(&mix, &terms, arena, sizing, warnings, &error));
}

TEST(the_capacity_for_a_risk_follows_the_binomial_law)
{
    /* Two pulses or more meet 5.2% of the time, and three or more 0.37%. */
    static const double cases[][2] = {{0.1, 800}, {0.02, 1200}, {0.001, 1600}};

    for (int i = 0; i < COUNT_OF(cases); i++) {
        SCRATCH(arena);
        struct warnings warnings = {0};
        struct sizing sizing;

        size_pulses(cases[i][0], 6001, &arena, &sizing, &warnings);
        const struct scenario *random = &sizing.scenarios[AT_RANDOM];
        assert_between(random->capacity_w, cases[i][1], cases[i][1] + 0.05);
        assert_near(random->capital, 4 * (2400 - cases[i][1]), 0.2);
        assert_near(random->gpus, 8 * 6000 / cases[i][1], 0);
        assert_near(random->peaks_w[1], 560, 1e-9);
        assert_true(sizing_is_supported(&sizing));
    }
}

TEST(a_smaller_site_is_not_taken_to_be_as_smooth_and_control_costs_what_it_sheds)
{
    SCRATCH(arena);
    struct warnings warnings = {0};
    struct sizing sizing;

    size_pulses(0.02, 1000, &arena, &sizing, &warnings);
    assert_near(sizing.scenarios[AT_RANDOM].gpus, 4, 0);
    assert_near(sizing.scenarios[ALIGNED].capacity_w, 2000, 1e-9);
    assert_near(sizing.energy_j, 56000, 1e-6);
    assert_near(sizing.scenarios[CONTROLLED].capacity_w, 2000 - 0.02 * 5600, 1e-6);
}

TEST(savings_are_withheld_below_the_risk_that_the_traces_support)
{
    SCRATCH(arena);
    struct warnings warnings = {0};
    struct sizing sizing;

    size_pulses(0.0001, 6000, &arena, &sizing, &warnings);
    assert_near(sizing.least_risk, 3.0 / LONG_TICKS, 1e-12);
    assert_near(sizing.scenarios[AT_RANDOM].capacity_w, 2000, 1e-9);
    for (enum arrangement each = 0; each < ARRANGEMENTS; each++)
        assert_true(isnan(sizing.scenarios[each].capital) && isnan(sizing.scenarios[each].gpus));
    assert_contains(warnings.text[0], "pulses has 66.7 min, and would need about 9 hours");
    assert_near(sizing_fit(&sizing)->gpus, 24, 0);
    assert_near(sizing.answer.pilot_s, 30000, 1e-6);
}

/* The chance that more than `most` of these jobs spike at once. */
static double binomial_tail(int jobs, double chance, int most)
{
    double term = pow(1 - chance, jobs), tail = 1;

    for (int k = 0; k <= most && k <= jobs; k++) {
        tail -= term;
        term *= (jobs - k) * chance / ((k + 1) * (1 - chance));
    }
    return tail;
}

TEST(a_spike_that_is_rare_in_one_job_is_allowed_for_among_many)
{
    static double power_w[LONG_TICKS];
    struct job_trace trace = {"spike", 1, 1, 700, power_w, LONG_TICKS, 1};
    struct mix mix = {&trace, 1, 1, 1, false};

    for (int tick = 0; tick < LONG_TICKS; tick++)
        power_w[tick] = tick % 2000 ? 200 : 700;
    for (int budget_w = 210; budget_w < 20000; budget_w *= 3) {
        SCRATCH(arena);
        struct sizing_terms terms = {{1}, 1, 2000, 0, 0.001, 0, budget_w, 0, NO_TARIFF, 1};
        struct warnings warnings = {0};
        struct sizing sizing;
        struct error error;

        set_case("%d W", budget_w);
        require(sizing_make(&mix, &terms, &arena, &sizing, &warnings, &error));
        int jobs = (int)sizing_fit(&sizing)->jobs;
        assert_true(jobs > sizing.answer.by_peaks.jobs && 200 * jobs <= budget_w);
        assert_true(binomial_tail(jobs, 1 / 2000.0, (budget_w - 200 * jobs) / 500) <= terms.risk);
    }
}

TEST(whole_jobs_fill_a_budget_in_proportion_and_never_exceed_it)
{
    for (int seed = 0; seed < 200; seed++) {
        SCRATCH(arena);
        struct random random = random_stream(9, seed);
        struct job_trace traces[TRACES_MAX];
        struct mix mix = {traces, .trace_count = 1 + seed % TRACES_MAX};
        double job_w[TRACES_MAX], sum_w = 0, gpus = 0, least_w = INFINITY, jobs_before = 0;

        set_case("seed %d", seed);
        for (int i = 0; i < mix.trace_count; i++) {
            traces[i] = (struct job_trace){.copies = 1 + random_below(&random, COPIES_MAX),
                                           .gpus = 1 + random_below(&random, 8)};
            job_w[i] = traces[i].gpus * (100 + random_below(&random, 600));
            mix.copies += traces[i].copies;
            sum_w += traces[i].copies * job_w[i];
            gpus += traces[i].copies * traces[i].gpus;
            least_w = lesser(least_w, job_w[i]);
        }
        for (int part = 0; part <= 96; part++) {
            double budget_w = sum_w * part / 32, power_w = 0;
            struct fit fit = fit_jobs(&mix, (struct mix_needs){.job_w = job_w}, budget_w, &arena);

            require(fit.copies);
            for (int i = 0; i < mix.trace_count; i++) {
                assert_true(fit.copies[i] >= floor(traces[i].copies * part / 32.0));
                power_w += fit.copies[i] * job_w[i];
            }
            assert_near(fit.power_w, power_w, 1e-6);
            assert_true(power_w <= budget_w && fit.jobs >= jobs_before);
            assert_true(fit.jobs <= 1 || fit.gpus <= gpus * part / 32);
            assert_int_equal(fit.jobs == 0, budget_w < least_w);
            jobs_before = fit.jobs;
        }
    }
}

TEST(slow_swings_are_less_evidence_than_quick_ones)
{
    static double power_w[LONG_TICKS], spare[LONG_TICKS];
    struct job_trace trace = {"", 1, 1, 700, power_w, LONG_TICKS, 1};

    for (int tick = 0; tick < LONG_TICKS; tick++)
        power_w[tick] = 400 + 200 * sin(2 * M_PI * tick / 400);
    double lag = 400 * acos(1 / M_E) / (2 * M_PI);
    assert_between(job_trace_stats(&trace, 1, spare).least_risk * LONG_TICKS / 3, lag, 1.15 * lag);
}

RUN_TESTS(T(small_mixes_get_the_best_stagger), T(the_capacity_for_a_risk_follows_the_binomial_law),
          T(a_smaller_site_is_not_taken_to_be_as_smooth_and_control_costs_what_it_sheds),
          T(savings_are_withheld_below_the_risk_that_the_traces_support),
          T(a_spike_that_is_rare_in_one_job_is_allowed_for_among_many),
          T(whole_jobs_fill_a_budget_in_proportion_and_never_exceed_it),
          T(slow_swings_are_less_evidence_than_quick_ones))
