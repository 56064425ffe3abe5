#include <math.h>

#include "base/environment.h"
#include "cli/job.h"
#include "policy/files/budget_file.h"
#include "session/launcher.h"

#define USUAL_WINDOW_S 1
#define USUAL_VIOLATIONS 0.01

struct settings {
    double slowdown, switch_s, ramp_w_per_s;
    struct terms terms;
    const char *budget_file, *steer, *policy;
    bool kernels, memory_clock, pausable, filler, dry_run;
    struct job_settings job;
};

static const struct option options[] = {
    {OPTION("slowdown", "P%", QUANTITY, slowdown,
            "allowed against the job's own baseline (default 0.5%)"),
     .dimension = SHARE},
    {OPTION("switch-time", "S", QUANTITY, switch_s,
            "how long a clock change takes to act (default: as measured)"),
     .dimension = SECONDS},
    {OPTION("kernels", NULL, FLAG, kernels,
            "experimental: also change clocks for regions of kernels")},
    {OPTION("memory-clock", NULL, FLAG, memory_clock, "with --kernels, the memory clock too")},
    {OPTION("pausable", NULL, FLAG, pausable,
            "let the site pause the job between steps when power is short")},
    OPTION_BUDGET("hold all the job's GPUs together to this power"),
    {OPTION("budget-file", "FILE", TEXT, budget_file,
            "the same, from a file that may change as it runs")},
    {OPTION("ramp", "RATE", QUANTITY, ramp_w_per_s,
            "the fastest that their power may rise, as 1kW/s or 60kW/min"),
     .dimension = RAMP},
    {OPTION("filler", NULL, FLAG, filler,
            "with --ramp, bound the fall too, by burning energy in a filler load")},
    {OPTION("window", "S", QUANTITY, terms.window_s,
            "over which the budget and the ramp are judged (default 1s)"),
     .dimension = SECONDS},
    {OPTION("violations", "P%", QUANTITY, terms.violations,
            "the share of windows that may exceed the budget (default 1%)"),
     .dimension = SHARE},
    {OPTION("steer", "LEVER", TEXT, steer,
            "concurrency: also generate batches in waves, which needs no privilege"),
     .choices = "concurrency"},
    OPTION_POLICY,
    OPTIONS_CONTROL,
    {OPTION("dry-run", NULL, FLAG, dry_run,
            "change no GPU, and write down what would have been asked of each")},
    OPTIONS_RECORDING,
    OPTIONS_OUTPUT,
    {OPTION("sidecar", NULL, FLAG, job.sidecar, NULL)},
    {0},
};

static const char *find_cache(struct path *path)
{
    const char *own = environment(ENV_CACHE_DIR), *shared = environment("XDG_CACHE_HOME");
    const char *home = environment("HOME");
    struct error unused;

    if (own)
        return own;
    if (shared ? path_join(path, shared, "wattshed", &unused)
               : home && path_join(path, home, ".cache/wattshed", &unused))
        return path->text;
    return NULL;
}

static bool has_budget(const struct settings *settings)
{
    return !isnan(settings->terms.budget_w) || settings->budget_file;
}

static bool has_ramp(const struct settings *settings)
{
    return !isnan(settings->ramp_w_per_s);
}

static bool has_bound(const struct settings *settings)
{
    return has_budget(settings) || has_ramp(settings);
}

/* A bound alone decides the job's speed. Any of these adds a plan for each pass beneath it. */
static bool saves_energy(const struct settings *settings)
{
    return !has_bound(settings) || !isnan(settings->slowdown) || !isnan(settings->switch_s) ||
           settings->kernels || settings->pausable;
}

static bool check_options(const struct settings *settings, struct error *error)
{
    if (settings->memory_clock && !settings->kernels)
        return refuse(error, "--memory-clock needs --kernels");
    if (!has_budget(settings) &&
        (settings->steer || settings->policy || !isnan(settings->terms.violations)))
        return refuse(error, "--steer, --policy and --violations need --budget");
    if (!has_bound(settings) && (settings->job.gpus || !isnan(settings->terms.window_s)))
        return refuse(error, "--gpus and --window need --budget or --ramp");
    if (settings->filler && !has_ramp(settings))
        return refuse(error, "--filler needs --ramp");
    if (has_ramp(settings) && !(settings->ramp_w_per_s > 0))
        return refuse(error, "--ramp must be above 0 (write 1kW/s or 60kW/min)");
    if (settings->budget_file && !isnan(settings->terms.budget_w))
        return refuse(error, "give --budget or --budget-file, not both");
    if (settings->steer && strcmp(settings->steer, lever_table[LEVER_CONCURRENCY].name) != 0)
        return refuse(error, "--steer takes only concurrency, since other levers change what is "
                             "learned (a trainer can steer them through the API)");
    if (settings->steer && settings->dry_run)
        return refuse(error,
                      "--steer changes how the job generates, so it does not go with --dry-run");
    return !settings->policy || settings->steer ||
           refuse(error, "--policy needs --steer concurrency");
}

static bool read_budget(const struct settings *settings, char **command, struct arena *arena,
                        struct budget_options *budget, struct error *error)
{
    struct terms *terms = &budget->terms;

    *budget = (struct budget_options){.terms = settings->terms,
                                      .node_share = 1 / (double)launcher_count_runs(command),
                                      .steers = settings->steer};
    terms->window_s = isnan(terms->window_s) ? USUAL_WINDOW_S : terms->window_s;
    terms->violations = isnan(terms->violations) ? USUAL_VIOLATIONS : terms->violations;
    if (has_ramp(settings))
        budget->ramp = (struct ramp_terms){
            settings->ramp_w_per_s, clamp(terms->window_s, LEAST_RAMP_WINDOW_S, MOST_RAMP_WINDOW_S),
            settings->filler && !settings->dry_run,
            .may_lengthen = !(settings->terms.window_s >= LEAST_RAMP_WINDOW_S)};
    if (!has_budget(settings)) {
        terms->budget_w = INFINITY;
        return budget->ramp.window_s == terms->window_s ||
               refuse(error, "a ramp's --window must be from %d to %d s", LEAST_RAMP_WINDOW_S,
                      MOST_RAMP_WINDOW_S);
    }
    return (!settings->budget_file ||
            budget_read(settings->budget_file, &terms->budget_w, error)) &&
           terms_check(*terms, error) &&
           load_policy(settings->policy, arena, &budget->policy, error);
}

static int run(const void *given, char **operands)
{
    SCRATCH(arena);
    const struct settings *settings = given;
    struct lever_options levers = {.budget_file = settings->budget_file};
    struct path cache;
    struct error error;
    struct energy_options energy = {
        .slowdown = isnan(settings->slowdown) ? DEFAULT_SLOWDOWN : settings->slowdown,
        .switch_s = settings->switch_s,
        .by_region = settings->kernels,
        .memory_clock = settings->memory_clock,
        .pausable = settings->pausable,
        .cache_folder = find_cache(&cache),
    };
    struct session_options session = {
        .command = operands,
        .stats.budget_w = NAN,
        .energy = saves_energy(settings) ? &energy : NULL,
        .levers = has_bound(settings) ? &levers : NULL,
        .dry_run = settings->dry_run,
    };

    if (!check_options(settings, &error) ||
        (session.levers && !read_budget(settings, operands, &arena, &levers.budget, &error)))
        return complain(&error);
    if (has_budget(settings) && session.dry_run) /* which can only observe the budget */
        session.stats.budget_w = levers.budget.node_share * levers.budget.terms.budget_w;
    return run_job(&settings->job, &session,
                   has_budget(settings) ? levers.budget.terms.window_s : NAN);
}

const struct command run_command = {
    .name = "run",
    .operands = "-- COMMAND...",
    .summary = "Train on less energy at the same speed, or within a budget",
    .details =
        "It profiles the job over its first steps, gives each pass its own clock, guards the "
        "slowdown, and reports what was saved. It also records all that measure does. With "
        "--budget it holds the job's GPUs to that power, and with --ramp it bounds how fast that "
        "rises. It then saves energy only if --slowdown, --kernels or --pausable is given too. "
        "Changing a GPU needs a running wattshedd, root or --sudo; without those it saves "
        "nothing, refuses a ramp, and holds a budget by pausing the job between its passes. "
        "Whatever goes wrong later, the job runs on.",
    .example = "wattshed run --sudo -- torchrun --nproc-per-node 4 train.py",
    .options = options,
    .operand_count = WRAPS_COMMAND,
    .settings_size = sizeof(struct settings),
    .run = run,
};
