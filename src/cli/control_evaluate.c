#include <string.h>

#include "cli/commands.h"
#include "sim/evaluation/evaluation.h"

#define MOST_DURATION_S (7 * 86400)
enum { SEEDS_MAX = 1000, EXPERIMENTS_MAX = 3 };

_Static_assert((int)JUDGED_WINDOWS_MAX == STATS_WINDOWS_MAX, "--windows is read in one way");

struct settings {
    const char *job, *lever, *windows, *policy, *html;
    struct terms terms;
    double duration_s;
    int seeds;
    bool json;
};

static const struct option options[] = {
    {OPTION("job", "NAME", TEXT, job, "one-gpu or sharded (default: both)"),
     .choices = JOB_CHOICES},
    {OPTION("lever", "NAME", TEXT, lever, "concurrency or group-size (default: as published)"),
     .choices = "concurrency,group-size"},
    OPTION_BUDGET("in place of the published one"),
    OPTION_VIOLATIONS(NULL),
    OPTION_WINDOW("0"),
    {OPTION("windows", "S,...", TEXT, windows, "more times over which to report violations"),
     .fallback = "0.5,30,300"},
    {OPTION("duration", "S", QUANTITY, duration_s, "of each run"), .dimension = SECONDS},
    {OPTION("seeds", "N", COUNT, seeds, "runs of each controller"), .fallback = "20"},
    OPTION_POLICY,
    OPTION_JSON,
    OPTION_HTML,
    {0},
};

/* The three published experiments, or those of them that are asked for; or just what is asked. */
static int choose_experiments(const struct settings *settings, struct experiment *experiments,
                              struct error *error)
{
    const struct experiment published[EXPERIMENTS_MAX] = {
        experiment_as_published(&grpo_one_gpu, LEVER_GROUP_SIZE),
        experiment_as_published(&grpo_sharded, LEVER_GROUP_SIZE),
        experiment_as_published(&grpo_sharded, LEVER_CONCURRENCY),
    };
    const struct grpo_job *job =
        settings->job ? simulated_job_find_job(settings->job, error) : NULL;
    enum lever_kind lever = LEVER_CONCURRENCY;
    int count = 0;

    if ((settings->job && !job) ||
        (settings->lever && !parse_lever("lever", settings->lever, &lever, error)))
        return 0;
    if (lever != LEVER_CONCURRENCY && lever != LEVER_GROUP_SIZE)
        return refuse(error, "only concurrency and group-size can be evaluated");
    if (!job && !isnan(settings->terms.budget_w))
        return refuse(error, "--budget needs --job, since the jobs differ in size");
    for (int i = 0; i < EXPERIMENTS_MAX; i++)
        if ((!job || published[i].job == job) && (!settings->lever || published[i].lever == lever))
            experiments[count++] = published[i];
    if (count == 0 && job)
        experiments[count++] = experiment_as_published(job, lever);
    return count;
}

static void override(double *value, double given)
{
    *value = isnan(given) ? *value : given;
}

static bool adjust(const struct settings *settings, struct experiment *experiment,
                   struct error *error)
{
    struct power_stats_options given = {0};

    if (!parse_windows(settings->windows, &given, error))
        return false;
    experiment->window_count = given.window_count;
    memcpy(experiment->windows_s, given.windows_s, sizeof given.windows_s);
    override(&experiment->terms.budget_w, settings->terms.budget_w);
    override(&experiment->terms.violations, settings->terms.violations);
    override(&experiment->duration_s, settings->duration_s);
    experiment->terms.window_s = settings->terms.window_s;
    experiment->seeds = settings->seeds;
    if (experiment->duration_s <= experiment->terms.window_s ||
        experiment->duration_s > MOST_DURATION_S)
        return refuse(error, "--duration must be longer than the window, and at most a week");
    return settings->seeds <= SEEDS_MAX || refuse(error, "--seeds must be at most %d", SEEDS_MAX);
}

static bool execute(const struct settings *settings, char **operands __attribute__((unused)),
                    struct error *error)
{
    SCRATCH(arena);
    struct evaluation *evaluations = NEW(&arena, struct evaluation, EXPERIMENTS_MAX);
    struct experiment experiments[EXPERIMENTS_MAX];
    struct warnings warnings = {0};
    const struct policy *policy;
    int count = choose_experiments(settings, experiments, error);

    if (count == 0 || !load_policy(settings->policy, &arena, &policy, error))
        return false;
    if (!evaluations)
        return fail_memory(error);
    if (policy && count > 1)
        return refuse(error, "--policy needs --job and --lever, to say what it was trained for");
    for (int i = 0; i < count; i++) {
        experiments[i].policy = policy;
        if (!adjust(settings, &experiments[i], error) ||
            !evaluation_make(&experiments[i], &evaluations[i], error))
            return false;
    }

    DOCUMENT(document, settings->html, &warnings);
    describe_evaluations(&document, evaluations, count);
    return EMIT_RESULT(&document, settings->json, json_of_evaluations(evaluations, count), error);
}

const struct command control_evaluate_command = {
    .name = "control evaluate",
    .operands = "",
    .summary = "Compare ways to hold a budget on a simulated GRPO job",
    .details = "It runs no control, static settings, a threshold rule, a hardware cap, PPO and the "
               "default policy over many seeds. By default it repeats three published experiments.",
    .example = "wattshed control evaluate --job sharded --lever concurrency --seeds 3",
    .options = options,
    .settings_size = sizeof(struct settings),
    .execute = execute,
};
