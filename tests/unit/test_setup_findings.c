/* The findings that only a trial can settle, their commands, and the GPM metrics behind them. */
#include <math.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/text.h"
#include "report/setup_findings.h"
#include "sim/workload.h"
#include "support/virtual_session.h"

#define WASTEFUL "products=fp32 compiled=no unfused_optimizer=AdamW fp8_share=0.9 "
#define TRAINER "framework=trainer architecture=hopper optim=adamw_torch last_option=--lr "

static struct event_totals totals;
static struct findings findings;

/* `labels` holds KEY=VALUE words. Returns the kinds of the findings, each after a blank. */
static const char *find(const char *labels, const char *command)
{
    static struct sentence kinds;
    struct sentence words;
    json_t *list = command ? json_loads(command, 0, NULL) : NULL;

    TEXT_COPY(words.text, labels);
    totals = (struct event_totals){.activity = totals.activity};
    findings.count = 0;
    for (char *rest = words.text, *key; (key = strsep(&rest, "=")) && rest;)
        event_totals_add(&totals, &(struct event){EVENT_LABEL, .source = 1,
                                                  .key = phrase_format(SETUP_PREFIX "%s", key).text,
                                                  .text = strsep(&rest, " ")});
    find_setup(&findings, &(struct job_figures){.event_totals = &totals}, list);
    json_decref(list);
    *kinds.text = '\0';
    for (int i = 0; i < findings.count; i++) {
        assert_true(isnan(findings.items[i].share));
        TEXT_APPEND(kinds.text, " %s", findings.items[i].kind);
    }
    return kinds.text;
}

static void set_bound(double compute, double memory)
{
    totals = (struct event_totals){.activity = {{10, 10 * compute, 10 * memory}}};
}

TEST(a_healthy_or_unknown_setup_gets_no_finding)
{
    set_bound(0, 0);
    assert_string_equal(find("", NULL), "");
    assert_string_equal(find("architecture=hopper products=bf16 compiled=yes fp8_share=0.4", NULL),
                        "");
    assert_string_equal(find("products=fp32 fp8_share=0.9", NULL), "");
}

TEST(advice_keeps_to_what_the_gpu_has)
{
    set_bound(0, 0);
    assert_string_equal(find(WASTEFUL "architecture=older", NULL), " uncompiled unfused-optimizer");
    assert_string_equal(find(WASTEFUL "architecture=ampere", NULL),
                        " fp32 uncompiled unfused-optimizer");
    assert_string_equal(find(WASTEFUL "architecture=ada", NULL),
                        " fp32 uncompiled fp8 unfused-optimizer");
}

TEST(a_job_that_memory_bounds_is_told_to_compile_first_and_nothing_of_fp8)
{
    set_bound(0.2, 0.7);
    assert_string_equal(find(WASTEFUL TRAINER, NULL), " uncompiled unfused-optimizer fp32");
    assert_contains(findings.items[0].evidence.text,
                    "bound by memory (arithmetic 20% of the time, memory 70%");
    set_bound(0.7, 0.5);
    assert_string_equal(find(WASTEFUL TRAINER, NULL), " fp32 uncompiled fp8 unfused-optimizer");
    assert_contains(findings.items[2].evidence.text, "bound by compute");
}

TEST(a_trial_takes_the_jobs_words_quoted_and_leaves_its_checkpoints_alone)
{
    set_bound(0, 0);
    find(WASTEFUL TRAINER, "[\"python\", \"it's $x.py\", \"\", \"--output_dir\", \"real\", "
                           "\"--resume_from_checkpoint\", \"real/500\", \"--lr=1\"]");
    assert_string_equal(
        findings.items[0].command.text,
        "wattshed try --vary tf32=0,1 -- env TORCH_ALLOW_TF32_CUBLAS_OVERRIDE={tf32} "
        "python 'it'\\''s $x.py' '' --output_dir {trial} --lr=1");
    find(WASTEFUL TRAINER, "[\"python\", \"t.py\", \"--lr\", \"1\"]");
    assert_string_equal(findings.items[1].command.text,
                        "wattshed try --vary compile=false,true -- python t.py --lr 1 "
                        "--torch_compile {compile} --output_dir {trial}");
    assert_contains(findings.items[3].command.text, "--optim {optim}");
}

TEST(options_are_added_only_to_a_command_that_takes_them)
{
    set_bound(0, 0);
    find(WASTEFUL TRAINER, "[\"bash\", \"train.sh\"]");
    assert_string_equal(findings.items[1].command.text,
                        "wattshed try --vary compile=no,inductor -- env "
                        "ACCELERATE_DYNAMO_BACKEND={compile} bash train.sh");
    assert_contains(findings.items[1].advice.text, "checkpoints in {trial}");
    find(WASTEFUL TRAINER "launcher=accelerate", "[\"bash\", \"train.sh\"]");
    assert_contains(findings.items[1].advice.text, "only if $COMPILE is 1");
    assert_contains(findings.items[1].command.text, "env COMPILE={compile} bash");
}

TEST(a_command_that_is_unknown_or_too_long_is_not_cut_short)
{
    char command[2048];

    set_bound(0, 0);
    text_format(command, sizeof command, "[\"python\", \"%01000d\"]", 0);
    for (int i = 0; i < 2; i++) {
        find("compiled=no", i ? command : NULL);
        assert_string_equal(findings.items[0].command.text,
                            "wattshed try --vary compile=0,1 -- env COMPILE={compile} COMMAND");
    }
}

/* Measures a kernel of 0.1 s that is launched every 0.23 s, and gives the summary's `bound`. */
static const json_t *measure_kernel(const char *model, const char *fault,
                                    struct ws_sim_kernel kernel)
{
    struct sim_setup setup = machine_setup(1, 1);

    setup.model = model;
    struct sim_world *world = machine_start(setup);
    unsetenv("CUDA_VISIBLE_DEVICES");
    if (fault)
        machine_add_fault(world, fault);

    struct virtual_session *run = virtual_measure(world, 0.1);
    for (int i = 1; i <= 60; i++) {
        assert_int_equal(ws_sim_launch_kernel(machine_use_gpu(0), &kernel), 0);
        virtual_run_until(run, 0.23 * i, false);
    }
    assert_true(virtual_finish(run));
    assert_string_equal(run->session.recorder.warnings.text[0], "");

    const json_t *bound = json_object_get(json_object_get(run->summary.json, "job"), "bound");
    if (!fault && json_is_object(bound))
        assert_near(number_at(bound, "busy_s") / world->gpus[0].busy_s, 1, 0.02);
    return bound;
}

static const struct ws_sim_kernel product = {"product", 70e12, 29e9}, copy = {"copy", 7e12, 290e9};

TEST(an_h100_tells_arithmetic_from_traffic)
{
    const json_t *bound = measure_kernel("h100", NULL, product);

    assert_string_equal(text_at(bound, "by"), "compute");
    assert_near(number_at(bound, "memory"), 0.1, 0.02);
    bound = measure_kernel("h100", NULL, copy);
    assert_string_equal(text_at(bound, "by"), "memory");
    assert_near(number_at(bound, "compute"), 0.1, 0.02);
}

TEST(without_gpm_metrics_only_they_are_missing_and_nothing_is_said)
{
    const char *const faults[] = {"mig", "nvmlGpm*,code=13", "nvmlGpmSampleGet,code=4",
                                  "nvmlGpmMetricsGet,code=999"};

    assert_true(json_is_null(measure_kernel("a100", NULL, product)));
    for (int i = 0; i < COUNT_OF(faults); i++)
        assert_true(json_is_null(measure_kernel("h100", faults[i], product)));
    assert_near(number_at(measure_kernel("h100", "nvmlGpm*,after=6s", product), "busy_s"), 3, 1);
}

static double count_after(const double counts[][COUNT_UNITS], int count, enum count_unit unit)
{
    struct warnings warnings = {0};

    totals = (struct event_totals){0};
    event_totals_add(&totals,
                     &(struct event){EVENT_LABEL, .source = 1, .key = "tokens", .text = "local"});
    for (int i = 0; i < count; i++)
        event_totals_add(&totals,
                         &(struct event){EVENT_TOKENS, 1 + i, 1 + i % 2,
                                         .work = {{counts[i][0], counts[i][1], counts[i][2]}}});

    struct job_figures job =
        job_figures_find(&totals, &(struct recording){0}, &(struct power_stats){0}, &warnings);
    assert_false(job.counts_padding);
    return job.whole[unit].count;
}

TEST(one_ranks_script_outranks_the_hooks_of_the_others)
{
    const double counts[][COUNT_UNITS] = {{5, 8, 1}, {10}, {5, 8, 1}, {10}};

    assert_near(count_after(counts, 4, REAL_TOKENS), 20, 0);
    assert_true(isnan(count_after(counts, 4, PADDED_TOKENS)));

    /* Its count may be that of all nodes, whatever the hooks say of their own. */
    totals.spread = true;
    assert_false(job_owns_tokens(&totals));
    event_totals_add(&totals, &(struct event){EVENT_LABEL, .key = "tokens", .text = "local"});
    assert_true(job_owns_tokens(&totals));
}

TEST(real_tokens_are_unknown_if_those_of_many_batches_are)
{
    const double counts[][COUNT_UNITS] = {{8, 8, 1}, {0, 8, 1}};

    assert_true(isnan(count_after(counts, 2, REAL_TOKENS)));
    assert_near(count_after(counts, 2, PADDED_TOKENS), 16, 0);
}

RUN_TESTS(T(a_healthy_or_unknown_setup_gets_no_finding), T(advice_keeps_to_what_the_gpu_has),
          T(a_job_that_memory_bounds_is_told_to_compile_first_and_nothing_of_fp8),
          T(a_trial_takes_the_jobs_words_quoted_and_leaves_its_checkpoints_alone),
          T(options_are_added_only_to_a_command_that_takes_them),
          T(a_command_that_is_unknown_or_too_long_is_not_cut_short),
          T(an_h100_tells_arithmetic_from_traffic),
          T(without_gpm_metrics_only_they_are_missing_and_nothing_is_said),
          T(one_ranks_script_outranks_the_hooks_of_the_others),
          T(real_tokens_are_unknown_if_those_of_many_batches_are))
