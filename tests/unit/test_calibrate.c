#include "support/support.h"

#include <math.h>

#include "plan/calibrate.h"
#include "plan/files/pipeline_files.h"
#include "support/toy_job.h"

enum { STAGES = 3, RUNS = 5 };

#define IDLE_W 80
#define TRANSFER_S 0.002

static double true_s(struct op op, int mhz)
{
    return 0.04 * (1 + op.pass) * (1 + 0.1 * op.stage) * (0.2 + 0.8 * 1410 / mhz);
}

static double true_w(int stage, int mhz)
{
    return (120 + 280 * pow(mhz / 1410.0, 3)) * (1 + 0.02 * stage);
}

struct calibration {
    struct graph graph;
    struct profile profile;
    struct fit fit;
    struct warnings warnings;
};

static void run_trial(const struct graph *graph, int mhz, double overhead_s, struct trial *trial)
{
    double finish_s[64];

    for (int op = 0; op < graph->count; op++) {
        trial->core_mhz[op] = mhz;
        trial->op_s[op] = true_s(graph->ops[op], mhz);
        trial->energy_j[graph->rank[op]] +=
            trial->op_s[op] * (true_w(graph->rank[op], mhz) - IDLE_W);
    }
    trial->span_s = graph_run(graph, trial->op_s, TRANSFER_S, finish_s);
    for (int stage = 0; stage < STAGES; stage++) {
        trial->step_s[stage] = trial->span_s + overhead_s;
        trial->energy_j[stage] += IDLE_W * trial->step_s[stage];
    }
}

static void calibrate_job(double overhead_s, struct arena *arena, struct calibration *result)
{
    struct trial items[RUNS];
    struct trials trials = {&result->graph, items, .count = RUNS};
    struct clocks clocks;
    struct error error;

    *result = (struct calibration){0};
    result->graph = toy_graph(STAGES, 6, arena);
    for (int run = 0; run < RUNS; run++) {
        assert_ok(trial_create(&result->graph, arena, &items[run], &error), &error);
        run_trial(&result->graph, 1410 - 105 * run, overhead_s, &items[run]);
    }
    assert_ok(trials_guess_clocks(&trials, arena, &clocks, &error), &error);
    assert_ok(calibrate(&trials, clocks, arena, &result->profile, &result->fit, &result->warnings,
                        &error),
              &error);
}

TEST(whole_steps_reveal_each_pass_at_clocks_that_were_never_run)
{
    SCRATCH(arena);
    struct calibration result;

    calibrate_job(0.03, &arena, &result);
    assert_int_equal(result.warnings.count, 0);
    assert_near(result.profile.transfer_s, TRANSFER_S, 1e-6);
    assert_near(result.profile.overhead_s, 0.03, 1e-5);
    assert_near(result.profile.idle_w, IDLE_W, 3);
    for (int op = 0; op < result.graph.count; op++) {
        struct op kind = result.graph.ops[op];
        const struct curve *curve = profile_curve(&result.profile, kind);

        assert_int_equal(curve->count, 1 + (1410 - 990) / 15);
        for (const struct point *p = curve->points; p < curve->points + curve->count; p++) {
            assert_near(p->time_s / true_s(kind, p->core_mhz), 1, 1e-4);
            assert_near(p->energy_j / p->time_s / true_w(kind.stage, p->core_mhz), 1, 0.01);
        }
    }
}

TEST(a_step_that_the_graph_does_not_explain_is_warned_of)
{
    SCRATCH(arena);
    struct calibration result;

    calibrate_job(1, &arena, &result);
    assert_between(result.fit.explained, 0.5, 0.55);
    assert_int_equal(result.warnings.count, 1);
    assert_contains(result.warnings.text[0], "of the step time; the rest is unexplained");
}

TEST(a_profile_comes_back_from_its_file)
{
    SCRATCH(arena);
    struct path path = scratch_path("profile.csv");
    struct calibration result;
    struct profile back;
    struct error error;

    calibrate_job(0.03, &arena, &result);
    assert_ok(profile_write(path.text, &result.profile, &error), &error);
    assert_ok(profile_read(path.text, &arena, &back, &error), &error);
    assert_int_equal(back.stages, STAGES);
    assert_near(back.idle_w, result.profile.idle_w, 1e-3);
    assert_near(back.transfer_s, TRANSFER_S, 1e-6);
    assert_near(back.overhead_s, 0.03, 1e-5);
    assert_near(curve_at_clock(&back.curves[2][BACKWARD], 1111).time_s,
                true_s((struct op){2, BACKWARD, 0}, 1111), 1e-6);
}

RUN_TESTS(T(whole_steps_reveal_each_pass_at_clocks_that_were_never_run),
          T(a_step_that_the_graph_does_not_explain_is_warned_of),
          T(a_profile_comes_back_from_its_file))
