#include <math.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "daemon/client/query.h"
#include "gpu/visible_gpus.h"

struct settings {
    const char *gpus, *next_job, *user, *ended_job;
    bool json;
};

static const struct option options[] = {
    {OPTION("gpus", "N,...", TEXT, gpus, "only these, by nvidia-smi's numbers or UUIDs")},
    {OPTION("for-job", "ID", TEXT, next_job, "from now on, charge their energy to this Slurm job")},
    {OPTION("user", "UID", TEXT, user, "whose job that is")},
    {OPTION("after-job", "ID", TEXT, ended_job, "this Slurm job has ended: give its energy")},
    OPTION_JSON,
    {0},
};

/* What the GPUs' answers add up to. */
struct outcome_of_reset {
    json_t *gpus;
    int failures, ended_leases;
    double used_j, saved_j; /* of the job that has ended; each NAN until it is known */
    bool whole;
    struct warnings warnings;
};

static bool parse_id(const char *option, const char *text, long least, long *id,
                     struct error *error)
{
    char *rest = NULL;

    *id = text ? strtol(text, &rest, 10) : 0;
    return !text || (is_digit(*text) && !*rest && *id >= least && *id < UINT32_MAX) ||
           refuse(error, "--%s \"%.40s\" is no id (write a whole number, such as 1042)", option,
                  text);
}

static bool parse_jobs(const struct settings *settings, struct reset *reset, struct error *error)
{
    if (!settings->next_job != !settings->user)
        return refuse(error, "--for-job and --user go together");
    return parse_id("for-job", settings->next_job, 1, &reset->next_job, error) &&
           parse_id("user", settings->user, 0, &reset->next_user, error) &&
           parse_id("after-job", settings->ended_job, 1, &reset->ended_job, error);
}

static bool is_named(const json_t *gpu, const char *name)
{
    const char *uuid = json_string_value(json_object_get(gpu, "uuid"));
    char index[24];

    text_format(index, sizeof index, "%lld", json_integer_value(json_object_get(gpu, "index")));
    return strcmp(name, index) == 0 || (uuid && strcasecmp(name, uuid) == 0);
}

/* The whole list is checked before any GPU is touched. */
static bool choose_gpus(const char *list, const json_t *gpus, bool *chosen, struct error *error)
{
    int count = min_int((int)json_array_size(gpus), VISIBLE_GPUS_MAX);

    for (int i = 0; i < count; i++)
        chosen[i] = !list;
    for (struct item name; list_next(&list, &name);) {
        int i = 0;

        while (i < count && !is_named(json_array_get(gpus, (size_t)i), name.text))
            i++;
        if (i == count)
            return refuse(error,
                          "--gpus \"%s\" is none of wattshedd's GPUs (write 0 to %d, or a UUID)",
                          name.text, count - 1);
        chosen[i] = true;
    }
    return true;
}

static void add_figure(double *total, const json_t *figure)
{
    if (json_is_number(figure))
        *total = json_number_value(figure) + (isnan(*total) ? 0 : *total);
}

/* Takes over `result`. Without one, `error` says why. */
static void add_answer(struct outcome_of_reset *outcome, int index, json_t *result,
                       const struct error *error)
{
    const char *trouble =
        result ? json_string_value(json_object_get(result, "trouble")) : error->text;
    const json_t *job = json_object_get(result, "job");

    if (trouble)
        warn(&outcome->warnings, "GPU %d is not reset: %s", index, trouble);
    outcome->failures += trouble != NULL;
    outcome->ended_leases += json_is_true(json_object_get(result, "ended_lease"));
    outcome->whole &= json_is_true(json_object_get(job, "complete"));
    add_figure(&outcome->used_j, json_object_get(job, "energy_j"));
    add_figure(&outcome->saved_j, json_object_get(job, "saved_j"));
    json_array_append_new(outcome->gpus, json_integer(index));
    json_decref(result);
}

/* All are asked before any is waited for, so that one that hangs holds up no other. */
static void reset_gpus(const bool *chosen, struct reset reset, struct outcome_of_reset *outcome)
{
    static struct daemon_query queries[VISIBLE_GPUS_MAX];
    struct error error;
    char name[16];

    reset.gpu = name;
    for (int i = 0; i < VISIBLE_GPUS_MAX; i++) {
        text_format(name, sizeof name, "%d", i);
        if (chosen[i] && !daemon_query_start(&queries[i], message_reset(&reset), &error))
            add_answer(outcome, i, NULL, &error);
    }
    for (int i = 0; i < VISIBLE_GPUS_MAX; i++)
        if (queries[i].link.self)
            add_answer(outcome, i, daemon_query_finish(&queries[i], &error), &error);
}

static void print_text(const struct outcome_of_reset *outcome, long job, const char *basis)
{
    int done = (int)json_array_size(outcome->gpus) - outcome->failures;

    printf("Reset %d GPU%s, and ended %d lease%s.\n", done, done == 1 ? "" : "s",
           outcome->ended_leases, outcome->ended_leases == 1 ? "" : "s");
    if (job && isnan(outcome->used_j))
        printf("The energy of job %ld is not known.\n", job);
    else if (job)
        printf("Job %ld used %s%.0f J (%s).\n", job, outcome->whole ? "" : "at least ",
               outcome->used_j, basis);
    if (job && !isnan(outcome->saved_j))
        printf("It reports that it saved %.0f J on all its nodes.\n", outcome->saved_j);
}

static json_t *json_of_reset(const struct outcome_of_reset *outcome, long job, const char *basis)
{
    json_t *bill = job ? json_pack("{sI so so sb}",                             //
                                   "slurm_job_id", (json_int_t)job,             //
                                   "energy_j", number_or_null(outcome->used_j), //
                                   "saved_j", number_or_null(outcome->saved_j), //
                                   "complete", outcome->whole)
                       : NULL;

    return json_pack("{si ss sO si so?}", "version", RESULT_VERSION, "basis", basis, "gpu_indices",
                     outcome->gpus, "ended_leases", outcome->ended_leases, "job", bill);
}

static int reset_and_report(const struct settings *settings, struct reset reset,
                            const json_t *status)
{
    struct outcome_of_reset outcome = {.used_j = NAN, .saved_j = NAN, .whole = true};
    const char *given_basis = json_string_value(json_object_get(status, "basis"));
    const char *basis = given_basis ? given_basis : "unknown";
    bool chosen[VISIBLE_GPUS_MAX] = {0};
    struct error error;

    if (!choose_gpus(settings->gpus, json_object_get(status, "by_gpu"), chosen, &error))
        return complain(&error);
    outcome.gpus = json_array();
    reset_gpus(chosen, reset, &outcome);
    print_warnings(&outcome.warnings);

    int exit_status = outcome.failures ? EXIT_FAILED : EXIT_DONE;
    if (!settings->json)
        print_text(&outcome, reset.ended_job, basis);
    else if (!print_json(json_of_reset(&outcome, reset.ended_job, basis), &outcome.warnings,
                         &error))
        exit_status = complain(&error);
    json_decref(outcome.gpus);
    return exit_status;
}

static int run(const void *settings, char **operands)
{
    struct reset reset = {0};
    struct error error;
    json_t *status = parse_jobs(settings, &reset, &error) ? daemon_query_status(&error) : NULL;

    (void)operands;
    if (!status)
        return complain(&error);
    int exit_status = reset_and_report(settings, reset, status);
    json_decref(status);
    return exit_status;
}

const struct command reset_command = {
    .name = "reset",
    .operands = "",
    .summary = "End leases, and put their GPUs back as they were",
    .details = "Users can end only their own leases. The options for Slurm jobs are root's, for a "
               "prolog and an epilog. It exits with 1 if a GPU may still be changed.",
    .example = "wattshed reset --gpus 0,1",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
