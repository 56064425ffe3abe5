#include <unistd.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/text.h"
#include "cli/commands.h"
#include "daemon/client/query.h"
#include "daemon/client/stale_leases.h"
#include "report/result_fields.h"
#include "session/private_daemon.h"

#define OPENING_S 10
#define OPENING_POLL_S 0.02

struct settings {
    const char *gpus, *next_job, *user, *ended_job;
    bool json;
};

static const struct option options[] = {
    {OPTION("gpus", "N,...", TEXT, gpus,
            "only these, by nvidia-smi's numbers, UUIDs or device files")},
    {OPTION("for-job", "ID", TEXT, next_job, "from now on, charge their energy to this Slurm job")},
    {OPTION("user", "UID", TEXT, user, "whose job that is")},
    {OPTION("after-job", "ID", TEXT, ended_job, "this Slurm job has ended: give its energy")},
    OPTION_JSON,
    {0},
};

/* What the GPUs' answers add up to. */
struct reset_totals {
    json_t *gpus;
    int failures, ended_leases;
    double used_j, saved_j, margin_j; /* of the job that has ended; each NAN until it is known */
    bool complete;
    struct warnings warnings;
};

static bool parse_id(const char *option, const char *text, long least, long *id,
                     struct error *error)
{
    char *rest = NULL;

    *id = text ? strtol(text, &rest, 10) : 0;
    return !text || (is_digit(*text) && !*rest && *id >= least && *id < UINT32_MAX) ||
           refuse(error, "--%s \"%.40s\" is not an id (write a whole number, such as 1042)", option,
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
    const char *file = strrchr(name, '/');

    if (file)
        return strcmp(file, phrase_format("/nvidia%.0f", number_at(gpu, "minor")).text) == 0;
    return strcmp(name, phrase_format("%.0f", count_at(gpu, "index")).text) == 0 ||
           (*name && strcasecmp(name, text_at(gpu, "uuid")) == 0);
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
                          "--gpus \"%s\" is not one of wattshedd's GPUs (write 0 to %d, or a UUID)",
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
static void add_answer(struct reset_totals *totals, int index, json_t *result,
                       const struct error *error)
{
    const char *trouble =
        result ? json_string_value(json_object_get(result, "trouble")) : error->text;
    const json_t *job = json_object_get(result, "job");

    if (trouble)
        warn(&totals->warnings, "GPU %d is not reset: %s", index, trouble);
    totals->failures += trouble != NULL;
    totals->ended_leases += is_true_at(result, "ended_lease");
    totals->complete &= is_true_at(job, "complete");
    add_figure(&totals->used_j, json_object_get(job, "energy_j"));
    add_figure(&totals->saved_j, json_object_get(job, "saved_j"));
    add_figure(&totals->margin_j, json_object_get(job, "saved_margin_j"));
    json_array_append_new(totals->gpus, json_integer(index));
    json_decref(result);
}

/* All are asked before any is waited for, so that one that hangs holds up no other. */
static void reset_gpus(const bool *chosen, struct reset reset, struct reset_totals *totals)
{
    static struct daemon_query queries[VISIBLE_GPUS_MAX];
    struct error error;
    char name[16];

    reset.gpu = name;
    for (int i = 0; i < VISIBLE_GPUS_MAX; i++) {
        text_format(name, sizeof name, "%d", i);
        if (chosen[i] && !daemon_query_start(&queries[i], message_reset(&reset), &error))
            add_answer(totals, i, NULL, &error);
    }
    for (int i = 0; i < VISIBLE_GPUS_MAX; i++)
        if (queries[i].link.self)
            add_answer(totals, i, daemon_query_finish(&queries[i], &error), &error);
}

static void print_text(const struct reset_totals *totals, long job, const char *basis)
{
    int done = (int)json_array_size(totals->gpus) - totals->failures;

    printf("Reset %d GPU%s, and ended %d lease%s.\n", done, plural(done), totals->ended_leases,
           plural(totals->ended_leases));
    if (job && isnan(totals->used_j))
        printf("The energy of job %ld is not known.\n", job);
    else if (job)
        printf("Job %ld used %s%.0f J (%s).\n", job, totals->complete ? "" : "at least ",
               totals->used_j, basis);

    struct estimate saved_j = {totals->saved_j, totals->margin_j};
    if (job && !isnan(saved_j.value))
        printf("It reports %s %s J on all its nodes.\n",
               saved_j.value > saved_j.margin ? "that it saved" : "no clear saving, at",
               phrase_of_estimate(saved_j, 1, 0).text);
}

static json_t *json_of_reset(const struct reset_totals *totals, long job, const char *basis)
{
    json_t *job_energy = job ? json_pack("{sI so so so sb}",                                 //
                                         "slurm_job_id", (json_int_t)job,                    //
                                         "energy_j", number_or_null(totals->used_j),         //
                                         "saved_j", number_or_null(totals->saved_j),         //
                                         "saved_margin_j", number_or_null(totals->margin_j), //
                                         "complete", totals->complete)
                             : NULL;

    return json_result(basis, "sO si so?", "gpu_indices", totals->gpus, "ended_leases",
                       totals->ended_leases, "job", job_energy);
}

/* A daemon says which GPU is which only once it has opened them, or has failed to. */
static json_t *await_status(struct error *error)
{
    for (double until_s = clock_now_s() + OPENING_S;; clock_sleep(OPENING_POLL_S)) {
        json_t *status = daemon_query_status(error), *gpu;
        bool opening = false;
        size_t at;

        json_array_foreach(json_object_get(status, "by_gpu"), at, gpu)
            opening |= strcmp(text_at(gpu, "trouble"), GPU_OPENING) == 0;
        if (!opening || clock_now_s() > until_s)
            return status;
        json_decref(status);
    }
}

/* With no daemon running, root starts a private one, which restores what a dead one left. */
static json_t *reach_daemon(struct private_daemon *daemon, int *stale_leases, struct error *error)
{
    json_t *status = await_status(error);
    struct path socket;

    if (status || geteuid() != 0 || !daemon_socket_path(&socket, error) || is_served(socket.text))
        return status;
    *stale_leases = count_stale_leases(error);
    if (!private_daemon_start(daemon, AS_WE_ARE, error))
        return NULL;
    setenv(ENV_SOCKET, daemon->socket.text, 1);
    return await_status(error);
}

static int reset_through(struct private_daemon *daemon, const struct settings *settings)
{
    bool chosen[VISIBLE_GPUS_MAX] = {0};
    struct reset reset = {0};
    struct error error;
    int stale_leases = 0;
    json_auto_t *status =
        parse_jobs(settings, &reset, &error) ? reach_daemon(daemon, &stale_leases, &error) : NULL;

    if (!status || !choose_gpus(settings->gpus, json_object_get(status, "by_gpu"), chosen, &error))
        return complain(&error);

    const char *basis = *text_at(status, "basis") ? text_at(status, "basis") : "unknown";
    json_auto_t *indices = json_array();
    struct reset_totals totals = {indices,         .ended_leases = stale_leases,
                                  .used_j = NAN,   .saved_j = NAN,
                                  .margin_j = NAN, .complete = true};

    reset_gpus(chosen, reset, &totals);
    print_warnings(&totals.warnings);
    if (!settings->json)
        print_text(&totals, reset.ended_job, basis);
    else if (!print_json(json_of_reset(&totals, reset.ended_job, basis), &totals.warnings, &error))
        return complain(&error);
    return totals.failures ? EXIT_FAILED : EXIT_DONE;
}

static int run(const void *settings, char **operands __attribute__((unused)))
{
    struct private_daemon daemon = {0};
    struct error error;
    int status = reset_through(&daemon, settings);

    return private_daemon_stop(&daemon, &error) ? status : complain(&error);
}

const struct command reset_command = {
    .name = "reset",
    .operands = "",
    .summary = "End leases, and put their GPUs back as they were",
    .details = "Users can end only their own leases. For root it needs no running daemon, and "
               "restores what a dead one left. The options for Slurm jobs are root's, for a "
               "prolog and an epilog. It exits with 1 if a GPU may still be changed.",
    .example = "wattshed reset --gpus 0,1",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
