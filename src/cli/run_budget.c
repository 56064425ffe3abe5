#include "cli/run_budget.h"

#include <math.h>

#include "base/clock.h"
#include "base/environment.h"
#include "cli/overseeing.h"
#include "policy/files/budget_file.h"
#include "session/launcher.h"

#define USUAL_WINDOW_S 1
#define USUAL_VIOLATIONS 0.01
#define REREAD_S 0.25

struct budgeted {
    const char *budget_file;
    double reread_s;
    int failed_reads;
    struct budget_options options;
    struct oversight oversight;
    struct budget_result result;
};

static void start(void *self)
{
    struct budgeted *run = self;

    oversight_start(&run->oversight, (struct lever_control_options){.budget = run->options});
}

/* One failure is no news: the file may have been caught while it was being written. */
static void reread_budget(struct budgeted *run)
{
    struct error error;
    double budget_w;

    if (budget_read(run->budget_file, &budget_w, &error)) {
        run->failed_reads = 0;
        budget_policy_set_budget(&run->oversight.control.budget, budget_w);
    } else if (++run->failed_reads == 2) {
        recorder_warn(run->oversight.control.recorder, "the budget stays as it was", error.text);
    }
}

static void tick(void *self, double now_s)
{
    struct budgeted *run = self;

    if (run->budget_file && now_s >= run->reread_s) {
        reread_budget(run);
        run->reread_s = now_s + REREAD_S;
    }
    oversight_check(&run->oversight);
    lever_control_tick(&run->oversight.control, now_s);
}

/* A budget that has stayed the same is drawn on the page. */
static void finish(struct budgeted *run)
{
    lever_control_finish(&run->oversight.control);
    run->result = budget_policy_result(&run->oversight.control.budget);
    if (!run->result.budget_changed)
        run->oversight.watch->wanted.budget_w = run->result.node_share * run->result.terms.budget_w;
}

static void stop(void *self)
{
    struct budgeted *run = self;
    struct watch *watch = run->oversight.watch;

    if (watch->recording && watch->started)
        finish(run);
    else if (watch->started)
        say("warning: the budget was not held, since nothing could be measured");
    oversight_stop(&run->oversight);
}

static void describe(void *self, struct measurement *measurement)
{
    const struct budgeted *run = self;

    measurement->budget_result = &run->result;
}

static bool choose_options(const struct settings *settings, struct arena *arena,
                           struct budget_options *options, struct error *error)
{
    struct terms *terms = &options->terms;

    *options = (struct budget_options){.terms = settings->terms, .steers = settings->steer};
    terms->window_s = isnan(terms->window_s) ? USUAL_WINDOW_S : terms->window_s;
    terms->violations = isnan(terms->violations) ? USUAL_VIOLATIONS : terms->violations;
    if (settings->budget_file && !isnan(terms->budget_w))
        return refuse(error, "give --budget or --budget-file, not both");
    if (settings->steer && strcmp(settings->steer, lever_name(LEVER_CONCURRENCY)) != 0)
        return refuse(error, "--steer takes only concurrency, since other levers change what is "
                             "learned (a trainer can steer them through the API)");
    if (settings->policy && !settings->steer)
        return refuse(error, "--policy needs --steer concurrency");
    return (!settings->budget_file ||
            budget_read(settings->budget_file, &terms->budget_w, error)) &&
           terms_check(*terms, error) &&
           load_policy(settings->policy, arena, &options->policy, error) &&
           check_not_same(settings->html, settings->budget_file, error) &&
           check_not_same(settings->html, settings->policy, error);
}

int run_on_budget(const struct settings *settings, char **command)
{
    SCRATCH(arena);
    struct budgeted *run = NEW(&arena, struct budgeted, 1);
    struct watch *watch = watch_get();
    struct error error = {.text = "out of memory"};

    if (!run || !choose_options(settings, &arena, &run->options, &error))
        return complain(&error);
    run->options.node_share = 1 / (double)launcher_count_runs(command);
    run->budget_file = settings->budget_file;
    run->oversight.watch = watch;
    watch->command = command;
    watch->json = settings->json;
    watch->sidecar = settings->sidecar;
    watch->steers = run->options.steers;
    watch->overseer = (struct overseer){run, LIVE_JOB_PERIOD_S, start, tick, stop, describe};

    struct oversight_options options = {settings->gpus, settings->output,
                                        settings->html, run->options.terms.window_s,
                                        settings->sudo, true};
    return oversight_prepare(&run->oversight, options, &error) ? watch_job(watch)
                                                               : complain(&error);
}
