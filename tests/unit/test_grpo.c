/* Holds the simulated GRPO jobs to the published figures that they were fitted to. */
#include "support/support.h"

#include "policy/budget/setting_stats.h"
#include "sim/grpo.h"

#define LONG_S 200000

struct figures {
    double step_s, step_tokens, tokens_per_s, mean_w, over;
};

static struct figures run_job(const struct grpo_job *job, struct grpo_settings settings,
                              int core_mhz, double limit_w)
{
    struct grpo_run run;
    double tokens = 0, readings = 0, over = 0, power_w;

    grpo_start(&run, job, 1);
    run.core_mhz = core_mhz;
    run.limit_w = limit_w;
    while (run.now_s < LONG_S) {
        grpo_begin_step(&run, settings);
        tokens += run.step_tokens;
        for (; grpo_read(&run, &power_w); readings++)
            over += power_w > job->budget_w;
    }
    assert_near(readings * GRPO_READING_S, run.now_s, GRPO_READING_S);
    return (struct figures){run.now_s / (double)run.steps, tokens / (double)run.steps,
                            tokens / run.now_s, run.energy_j / run.now_s, over / readings};
}

static struct figures run_with(const struct grpo_job *job, int concurrency, int group_size)
{
    struct grpo_settings settings = job->own;

    settings.concurrency = concurrency;
    settings.group_size = group_size;
    return run_job(job, settings, 0, GRPO_MOST_LIMIT_W);
}

/* 500 steps of about 55 s made 1,731,712 tokens on 1.777 kWh, with 216 readings over budget. */
TEST(one_gpu_matches_the_published_uncontrolled_run)
{
    struct figures found = run_with(&grpo_one_gpu, 64, 4);

    assert_near(found.step_s, 55, 0.5);
    assert_near(500 * found.step_tokens / 1731712, 1, 0.02);
    assert_near(500 * found.step_s * found.mean_w / 3.6e6, 1.777, 0.02);
    assert_near(500 * found.step_s / GRPO_READING_S * found.over, 216, 25);
}

TEST(sharded_matches_the_published_static_runs)
{
    struct figures eight = run_with(&grpo_sharded, 8, 4), four = run_with(&grpo_sharded, 4, 4);

    assert_near(1200 * eight.tokens_per_s / 222472, 1, 0.01);
    assert_near(eight.over, 0.1772, 0.005);
    assert_near(eight.mean_w / 4, 147, 1);
    assert_near(1200 * four.tokens_per_s / 134860, 1, 0.01);
    assert_near(four.over, 0.0001, 0.00007);
    assert_between(1 - run_with(&grpo_sharded, 1, 4).mean_w / eight.mean_w, 0.17, 0.22);
}

/* Any policy's tokens are those of some blend of settings. */
TEST(concurrency_alone_can_gain_28_percent_on_the_safe_setting_within_the_allowance)
{
    struct setting_estimate all[8];

    for (int i = 0; i < COUNT_OF(all); i++) {
        struct figures found = run_with(&grpo_sharded, i + 1, 4);
        all[i] = (struct setting_estimate){found.tokens_per_s, found.over, .power_w = found.mean_w};
    }

    struct blend best = blend_find(all, COUNT_OF(all), 0.01);
    double rate =
        all[best.safe].rate + best.risky_share * (all[best.risky].rate - all[best.safe].rate);
    assert_near(rate / all[3].rate - 1, 0.28, 0.005);
}

TEST(group_size_moves_power_only_where_the_batch_fits_in_memory)
{
    struct grpo_job cramped = grpo_one_gpu;

    assert_between(run_with(&grpo_one_gpu, 64, 8).mean_w / run_with(&grpo_one_gpu, 64, 2).mean_w,
                   1.1, 2);
    assert_near(run_with(&grpo_sharded, 8, 8).mean_w / run_with(&grpo_sharded, 8, 2).mean_w, 1,
                0.01);
    cramped.microbatch_most = 1;
    assert_near(run_with(&cramped, 4, 8).mean_w / run_with(&cramped, 4, 2).mean_w, 1, 0.01);
}

TEST(clocks_limits_and_pauses_trade_tokens_for_power)
{
    const struct grpo_job *job = &grpo_sharded;
    struct grpo_settings paused = job->own;
    struct figures own = run_job(job, job->own, 0, GRPO_MOST_LIMIT_W);
    struct figures slow = run_job(job, job->own, 1050, GRPO_MOST_LIMIT_W);
    struct figures capped = run_job(job, job->own, 0, 130);

    assert_between(slow.mean_w / own.mean_w, 0.7, 0.85);
    assert_between(slow.tokens_per_s / own.tokens_per_s, 0.8, 0.95);
    assert_between(capped.mean_w, 480, 4 * 130);
    assert_between(capped.tokens_per_s, slow.tokens_per_s, own.tokens_per_s);
    paused.pause = 0.5;
    assert_near(run_job(job, paused, 0, GRPO_MOST_LIMIT_W).step_s / own.step_s, 1.5, 0.01);
}

RUN_TESTS(T(one_gpu_matches_the_published_uncontrolled_run),
          T(sharded_matches_the_published_static_runs),
          T(concurrency_alone_can_gain_28_percent_on_the_safe_setting_within_the_allowance),
          T(group_size_moves_power_only_where_the_batch_fits_in_memory),
          T(clocks_limits_and_pauses_trade_tokens_for_power))
