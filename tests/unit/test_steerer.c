/* The default policy and the guard, on made-up jobs whose best answer is known. */
#include "support/support.h"

#include <math.h>
#include <string.h>

#include "policy/budget/steerer.h"
#include "support/draw.h"

enum { SETTINGS = 6, READINGS = 20, TURN_S = 10, SEEDS = 10 };

/* Readings are normal around a setting's power, but for spikes that break any budget. */
struct job {
    double power_w[SETTINGS], rate[SETTINGS];
    double noise_w;
    double spike_shares[SETTINGS];
};

static const struct choices choices = {SETTINGS, {1, 2, 4, 8, 16, 32}};
static const struct job usual = {
    {400, 440, 480, 520, 560, 600}, {100, 190, 340, 560, 800, 1000}, 15, {0}};

static struct steerer steerer;
static struct random generator;

static void start(struct terms terms, const struct policy *policy, uint64_t seed)
{
    struct error error;

    set_case("seed %d", (int)seed);
    generator = random_stream(seed, 0);
    assert_ok(steerer_open(&steerer, &choices, terms, policy, &error), &error);
}

struct totals {
    double rate, over, mean_w;
    double shares[SETTINGS];
};

static struct totals run(const struct job *job, int turns, double budget_w)
{
    double over_before = steerer.allowance.over, power_w[READINGS];
    struct totals totals = {0};
    struct error error;

    for (int t = 0; t < turns; t++) {
        int at = steerer.setting;
        struct turn turn = {choices.values[at], TURN_S, TURN_S * job->rate[at], power_w,
                            READINGS,           false};

        for (int i = 0; i < READINGS; i++) {
            power_w[i] = job->power_w[at] + job->noise_w * random_normal(&generator);
            if (job->spike_shares[at] > 0 && random_uniform(&generator) < job->spike_shares[at])
                power_w[i] = greater(power_w[i], steerer.allowance.terms.budget_w + 1);
        }
        totals.rate += job->rate[at] / turns;
        totals.mean_w += turn_mean_w(&turn) / turns;
        totals.shares[at]++;
        assert_ok(steerer_report(&steerer, &turn, budget_w, &error), &error);
    }
    for (int i = 0; i < SETTINGS; i++)
        totals.shares[i] /= turns;
    totals.over = (steerer.allowance.over - over_before) / (turns * READINGS);
    return totals;
}

/* Tries every pair. */
static double best_rate(const struct setting_estimate *estimates, int count, double risk)
{
    double best = 0;

    for (const struct setting_estimate *a = estimates; a < estimates + count; a++)
        for (const struct setting_estimate *b = estimates; b < estimates + count && a->risk <= risk;
             b++) {
            double share = b->risk > risk ? (risk - a->risk) / (b->risk - a->risk) : 1;
            best = greater(best, a->rate + share * (b->rate - a->rate));
        }
    return best;
}

static double true_risk(const struct job *job, int setting, double budget_w)
{
    double tail = erfc((budget_w - job->power_w[setting]) / job->noise_w / M_SQRT2) / 2;

    return tail + (1 - tail) * job->spike_shares[setting];
}

static double oracle_rate(const struct job *job, double budget_w)
{
    struct setting_estimate truth[SETTINGS];

    for (int i = 0; i < SETTINGS; i++)
        truth[i] =
            (struct setting_estimate){job->rate[i], true_risk(job, i, budget_w), .power_w = 0};
    return best_rate(truth, SETTINGS, 0.01);
}

TEST(a_blend_is_as_good_as_the_best_pair)
{
    for (int seed = 0; seed < 2000; seed++) {
        struct random random = random_stream(seed, 0);
        struct setting_estimate estimates[8];
        double risk = 0.01 * random_uniform(&random);

        set_case("seed %d", seed);
        for (int i = 0; i < COUNT_OF(estimates); i++)
            estimates[i] =
                (struct setting_estimate){random_below(&random, 20) + 1,
                                          i ? random_below(&random, 10) / 500.0 : 0, .power_w = i};

        struct blend blend = blend_find(estimates, COUNT_OF(estimates), risk);
        struct setting_estimate safe = estimates[blend.safe], risky = estimates[blend.risky];
        assert_between(safe.risk + blend.risky_share * (risky.risk - safe.risk), 0, risk + 1e-12);
        assert_near(safe.rate + blend.risky_share * (risky.rate - safe.rate),
                    best_rate(estimates, COUNT_OF(estimates), risk), 1e-9);
    }
}

TEST(at_any_budget_it_keeps_the_allowance_and_nears_the_oracle)
{
    for (int budget_w = 460; budget_w <= 660; budget_w += 20) {
        struct tally share = {0};
        for (int seed = 0; seed < SEEDS; seed++) {
            start((struct terms){budget_w, 0.01, 0}, NULL, seed);
            struct totals totals = run(&usual, 600, NAN);
            set_case("%d W, seed %d", budget_w, seed);
            assert_between(totals.over, 0, 0.0105);
            tally_add(&share, totals.rate / oracle_rate(&usual, budget_w));
        }
        assert_between(share.mean, 0.94, 1.01);
    }
}

/* Throughput levels off, and may then fall. Spikes use up to 90% of the allowance of 1%. */
static struct job draw_job(struct random *random)
{
    double half_at = draw_log_between(random, 1, 64), fall = draw_between(random, -0.5, 0.5);
    double spread = draw_log_between(random, 0.1, 1), spikes = draw_between(random, 0.006, 0.009);
    struct job job = {.noise_w = draw_log_between(random, 5, 25)};

    for (int i = 0; i < SETTINGS; i++) {
        double load = choices.values[i] / (choices.values[i] + half_at),
               place = i / (SETTINGS - 1.0);

        job.rate[i] = 1000 * load * (1 - greater(fall, 0) * square(square(place)));
        job.power_w[i] = 400 * (1 + spread * place);
        job.spike_shares[i] = spikes * (i ? draw_between(random, 0.7, 1) : 0.3);
    }
    return job;
}

static double best_fixed_rate(const struct job *job, double budget_w)
{
    double best = 0;

    for (int i = 0; i < SETTINGS; i++)
        if (true_risk(job, i, budget_w) <= 0.01)
            best = greater(best, job->rate[i]);
    return best;
}

TEST(it_is_never_much_worse_than_the_best_fixed_setting)
{
    enum { JOBS = 40, RUNS = 3, TURNS = 720 };
    struct tally all_shares = {0}, all_over = {0};

    for (int number = 0; number < JOBS; number++) {
        struct random random = random_stream(number, 1);
        struct job job = draw_job(&random);
        double budget_w = job.power_w[random_below(&random, SETTINGS)] +
                          job.noise_w * draw_between(&random, 3, 5);
        struct tally share = {0};

        for (int seed = RUNS * number; seed < RUNS * (number + 1); seed++) {
            start((struct terms){budget_w, 0.01, 0}, NULL, seed);
            struct totals totals = run(&job, TURNS, NAN);
            assert_between(totals.over, 0, 0.0105);
            tally_add(&all_over, totals.over);
            tally_add(&share, totals.rate / best_fixed_rate(&job, budget_w));
        }
        set_case("job %d", number);
        assert_between(share.mean, 0.85, INFINITY);
        tally_add(&all_shares, lesser(share.mean, 1));
    }
    set_case("all jobs");
    assert_between(all_shares.mean, 0.98, 1);
    assert_between(all_over.mean, 0, 0.01);
}

TEST(with_no_violations_allowed_it_still_finds_the_fastest_safe_setting)
{
    for (int seed = 0; seed < SEEDS; seed++) {
        struct job steady = usual;

        steady.noise_w = 3;
        start((struct terms){550, 0, 0}, NULL, seed);
        struct totals totals = run(&steady, 300, NAN);
        assert_near(totals.over, 0, 0);
        assert_between(totals.shares[3], 0.95, 1);
    }
}

/* Each turn generates at its setting's power, with one reading of the rise, and then updates. */
TEST(steady_phases_just_under_the_budget_are_not_taken_for_a_tail)
{
    static const double allowed[] = {0, 0.01};

    for (int seed = 0; seed < 100; seed++) {
        start((struct terms){660, allowed[seed % 2], 0}, NULL, seed);
        for (int t = 0; t < 20; t++) {
            double top_w = usual.power_w[steerer.setting];
            double power_w[] = {
                draw_between(&generator, 100, top_w), top_w, top_w, 200, 200, 200, 200, 200};
            struct turn turn = {steerer_setting(&steerer),   1,
                                usual.rate[steerer.setting], power_w,
                                COUNT_OF(power_w),           false};
            struct error error;

            assert_ok(steerer_report(&steerer, &turn, NAN, &error), &error);
        }
        assert_int_equal(steerer.setting, SETTINGS - 1);
    }
}

TEST(a_short_run_is_seldom_beyond_its_allowance)
{
    int runs = 0, runs_over = 0;

    for (int budget_w = 460; budget_w <= 660; budget_w += 10)
        for (int seed = 0; seed < SEEDS; seed++) {
            start((struct terms){budget_w, 0.01, 0}, NULL, seed);
            for (int turns = 1; turns <= 60; turns++, runs++) {
                run(&usual, 1, NAN);
                runs_over += allowance_left(&steerer.allowance) < 0;
            }
        }
    set_case("all runs");
    assert_between((double)runs_over / runs, 0, 0.02);
}

TEST(more_is_not_taken_to_be_faster)
{
    struct job thrashing = usual;

    thrashing.rate[4] = 500;
    thrashing.rate[5] = 300;
    start((struct terms){900, 0.01, 0}, NULL, 1);
    assert_between(run(&thrashing, 300, NAN).shares[3], 0.95, 1);

    /* The faults end, without the steerer being told. */
    run(&usual, 2500, NAN);
    assert_between(run(&usual, 100, NAN).shares[5], 0.95, 1);
}

static struct job scaled(double factor)
{
    struct job job = usual;

    for (int i = 0; i < SETTINGS; i++)
        job.power_w[i] *= factor;
    return job;
}

TEST(it_follows_power_that_jumps_or_creeps_either_way)
{
    for (int seed = 0; seed < SEEDS; seed++) {
        struct job hot = scaled(1.08), cool = scaled(0.92);

        start((struct terms){560, 0.01, 0}, NULL, seed);
        run(&usual, 300, NAN);
        run(&hot, 10, NAN);
        assert_between(run(&hot, 300, NAN).shares[2], 0.7, 1); /* it also has a debt to repay */
        assert_between(allowance_share_over(&steerer.allowance), 0, 0.0105);
        run(&cool, 30, NAN);
        assert_between(run(&cool, 300, NAN).shares[4], 0.9, 1);
        for (int step = 0; step < 160; step++) {
            struct job warming = scaled(0.92 + step / 1000.0);
            run(&warming, 5, NAN);
        }
        assert_between(run(&hot, 100, NAN).shares[2], 0.7, 1);
        assert_between(allowance_share_over(&steerer.allowance), 0, 0.0105);
    }
}

TEST(it_says_when_nothing_fits_and_stays_low_until_something_does)
{
    start((struct terms){350, 0.01, 0}, NULL, 1);
    assert_between(run(&usual, 100, NAN).shares[0], 0.98, 1);
    assert_int_equal(steerer.diagnosis.state, NOTHING_FITS);
    assert_contains(steerer.diagnosis.notice, "no setting fits 350 W");
    run(&usual, 20, 700);
    assert_int_equal(steerer.diagnosis.state, STEERING);
    assert_string_equal(steerer.diagnosis.notice, "");
    assert_int_equal(steerer.setting, SETTINGS - 1);
}

TEST(it_notices_a_lever_that_dies_and_one_that_recovers)
{
    struct job dead = usual;

    for (int i = 0; i < SETTINGS; i++)
        dead.power_w[i] = 600;
    for (int seed = 0; seed < SEEDS; seed++) {
        start((struct terms){560, 0.01, 0}, NULL, seed);
        run(&usual, 200, NAN);
        assert_int_equal(steerer.diagnosis.state, STEERING);
        run(&dead, 40, NAN);
        assert_int_equal(steerer.diagnosis.state, LEVER_DEAD);
        assert_between(run(&dead, 100, NAN).shares[5], 0.95, 1);
        run(&usual, 100, NAN);
        assert_int_equal(steerer.diagnosis.state, STEERING);
        assert_between(run(&usual, 100, NAN).over, 0, 0.01);
    }
}

TEST(windows_agree_with_a_plain_rolling_mean)
{
    static double power_w[20000];
    static const int spans[] = {1, 2, 7, 500, 6000};
    static struct allowance allowance;

    generator = random_stream(1, 0);
    for (int i = 0; i < COUNT_OF(power_w); i++)
        power_w[i] = 1000 * random_uniform(&generator);
    for (int s = 0; s < COUNT_OF(spans); s++) {
        double sum_w = 0;
        allowance_open(&allowance, (struct terms){.window_s = 0.1 * spans[s]});
        for (int i = 0; i < COUNT_OF(power_w); i++) {
            double level_w = allowance_judge(&allowance, 0.1, power_w[i]);
            sum_w += power_w[i] - (i >= spans[s] ? power_w[i - spans[s]] : 0);
            set_case("%d readings, at %d", spans[s], i);
            if (i + 1 < spans[s])
                assert_true(isnan(level_w));
            else
                assert_near(level_w, sum_w / spans[s],
                            spans[s] > POWER_HISTORY_POINTS / 2 ? 1 : 1e-5);
        }
    }
}

TEST(a_longer_window_buys_tokens)
{
    static const double windows_s[] = {0, 5, 300};
    double rate = 0;

    for (int w = 0; w < COUNT_OF(windows_s); w++) {
        start((struct terms){540, 0.01, windows_s[w]}, NULL, 1);
        struct totals totals = run(&usual, 2000, NAN);
        assert_between(totals.over, 0, 0.01);
        assert_between(totals.rate, 1.1 * rate, INFINITY);
        rate = totals.rate;
    }
}

TEST(a_bad_report_changes_nothing)
{
    static struct steerer before;
    static const double good[] = {500, 510}, gap[] = {500, NAN}, negative[] = {-1};
    const struct {
        struct turn turn;
        double budget_w;
    } reports[] = {
        {{3, 1, 1, good, 2, false}, NAN},      {{1, 0, 1, good, 2, false}, NAN},
        {{1, 1, -1, good, 2, false}, NAN},     {{1, 1, INFINITY, good, 2, false}, NAN},
        {{1, 1, 1, gap, 2, false}, 900},       {{1, 1, 1, negative, 1, false}, NAN},
        {{1, 1, 1, good, 0, false}, NAN},      {{1, 1, 1, good, 2, false}, 0},
        {{1, 1, 1, good, 2, false}, INFINITY},
    };

    start((struct terms){560, 0.01, 30}, NULL, 1);
    run(&usual, 50, NAN);
    memcpy(&before, &steerer, sizeof before);
    for (int i = 0; i < COUNT_OF(reports); i++) {
        struct error error;
        set_case("report %d", i);
        assert_false(steerer_report(&steerer, &reports[i].turn, reports[i].budget_w, &error));
        assert_true(error.bad_input);
        assert_memory_equal(&before, &steerer, sizeof before);
    }
}

TEST(the_guard_stops_a_reckless_policy_before_the_allowance_is_spent)
{
    static struct policy policy;

    policy = (struct policy){choices, {560, 0.01, 0}, {.outputs = SETTINGS}};
    policy.network.heads[SETTINGS - 1][HIDDEN] = 1;
    for (int seed = 0; seed < SEEDS; seed++) {
        start(policy.terms, &policy, seed);
        assert_between(run(&usual, 1000, NAN).over, 0, 0.0102);
        assert_between((double)steerer.overridden, 900, 1000);
        run(&usual, 20, 700);
        long overridden = steerer.overridden;
        assert_near(run(&usual, 50, NAN).shares[SETTINGS - 1], 1, 1e-9);
        assert_int_equal(steerer.overridden, overridden);
    }
}

RUN_TESTS(T(a_blend_is_as_good_as_the_best_pair),
          T(at_any_budget_it_keeps_the_allowance_and_nears_the_oracle),
          T(it_is_never_much_worse_than_the_best_fixed_setting),
          T(with_no_violations_allowed_it_still_finds_the_fastest_safe_setting),
          T(steady_phases_just_under_the_budget_are_not_taken_for_a_tail),
          T(a_short_run_is_seldom_beyond_its_allowance), T(more_is_not_taken_to_be_faster),
          T(it_follows_power_that_jumps_or_creeps_either_way),
          T(it_says_when_nothing_fits_and_stays_low_until_something_does),
          T(it_notices_a_lever_that_dies_and_one_that_recovers),
          T(windows_agree_with_a_plain_rolling_mean), T(a_longer_window_buys_tokens),
          T(a_bad_report_changes_nothing),
          T(the_guard_stops_a_reckless_policy_before_the_allowance_is_spent))
