#include "cli/job.h"

#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/runs/run_attempts.h"
#include "analysis/runs/run_files.h"
#include "base/json.h"
#include "base/secrets.h"
#include "base/text.h"
#include "report/summary.h"
#include "session/private_daemon.h"

#define MOST_INTERVAL_S 60

_Static_assert((int)REPEATS_MAX <= LABELS_MAX, "a session takes every --label");

static bool parse_label(const char *text, struct label *label, struct error *error)
{
    int length = (int)strcspn(text, "=");
    struct error fault;
    double batch;

    if (length == 0 || !text[length] || !text[length + 1])
        return refuse(error, "--label \"%.60s\" is not KEY=VALUE (write precision=bf16)",
                      secrets_hide(text).text);
    if (!text_format(label->key, sizeof label->key, "%.*s", length, text) ||
        !TEXT_COPY(label->value, text + length + 1))
        return refuse(error,
                      "--label \"%.60s\" is too long (a key may have %d bytes, and a value %d)",
                      secrets_hide(text).text, LABEL_KEY_SIZE - 1, MESSAGE_SIZE - 1);
    if (strcmp(label->key, "batch") == 0 && !quantity_parse(label->value, WHOLE, &batch, &fault))
        return refuse(error, "--label batch %s", fault.text);
    if ((strcmp(label->key, "loss") == 0 || strcmp(label->key, "score") == 0) &&
        isnan(label_number(label->value)))
        return refuse(error, "--label %s \"%.60s\" is not a number (write 2.31)", label->key,
                      label->value);
    return true;
}

/* A budget's own window comes first in the summary, unless --windows says otherwise. */
static void choose_windows(struct power_stats_options *stats, double window_s)
{
    static const double long_windows_s[] = {30, 300};

    if (stats->window_count || isnan(window_s))
        return;
    stats->windows_s[stats->window_count++] = greater(window_s, LIVE_JOB_PERIOD_S);
    for (int i = 0; i < COUNT_OF(long_windows_s); i++)
        if (long_windows_s[i] > window_s)
            stats->windows_s[stats->window_count++] = long_windows_s[i];
}

static bool parse_recording(const struct job_settings *settings, struct session_options *session,
                            struct error *error)
{
    if (settings->interval_s < LEAST_INTERVAL_S || settings->interval_s > MOST_INTERVAL_S)
        return refuse(error, "--interval must be from %g ms to %d s", 1e3 * LEAST_INTERVAL_S,
                      MOST_INTERVAL_S);
    session->interval_s = settings->interval_s;
    for (; session->label_count < settings->labels.count; session->label_count++)
        if (!parse_label(settings->labels.items[session->label_count],
                         &session->labels[session->label_count], error))
            return false;
    return take_pue(settings->pue, &session->stats, error) &&
           parse_windows(settings->windows, &session->stats, error);
}

bool become_user(const struct session_options *session, bool *was_root, struct error *error)
{
    bool changes_gpus = session_controls(session) && !session->dry_run;
    const char *advice = changes_gpus       ? "--sudo would keep yours"
                         : session->dry_run ? "a dry run needs no sudo"
                                            : "measure needs no sudo";

    if (!become_sudo_user(was_root, error))
        return false;
    if (*was_root && !changes_gpus && setresuid(getuid(), getuid(), getuid()) < 0)
        return fail(error, "cannot give up root (%s)", advice);
    if (*was_root)
        say("the job runs as %s, with the environment that sudo left (%s)", getenv("USER"), advice);
    return true;
}

static bool write_summary(const char *folder, const struct summary *summary,
                          const struct warnings *warnings, struct error *error)
{
    struct path path;

    if (folder_has(folder, SUMMARY_FILE))
        return fail(error,
                    "%s/" SUMMARY_FILE
                    " is the job's own, so it stays (wattshed analyze gives the summary)",
                    folder);
    if (!path_join(&path, folder, SUMMARY_FILE, error) ||
        !json_write(path.text, json_with_warnings(json_copy(summary->json), warnings), error))
        return false;
    if (summary->has_power)
        say("the run's files are in %s", folder);
    return true;
}

/* Plain `run` gives one line for whatever went wrong, so other warnings go in its summary. */
static void add_warnings(struct document *document, const struct session *session)
{
    const struct warnings *warnings = document->warnings;

    for (int i = session->recorder.warnings.count; i < warnings->count; i++)
        if (session_only_saves(&session->options))
            document_notice(document, "Note: %s.", warnings->text[i])->only = TERMINAL;
        else
            say("warning: %s", warnings->text[i]);
}

const char *choose_page(const char *asked, const struct run_folder *folder, struct path *page)
{
    long attempt = folder->attempt > 1 ? folder->attempt : launcher_count_restarts() + 1;
    struct error unused;
    struct stat status;

    if (!asked || file_is_stream(asked) || stat(asked, &status) < 0 || status.st_size == 0 ||
        (attempt <= 1 && output_check_replaceable(asked, &page_form, &unused)))
        return asked;

    const char *name = basename(asked), *dot = strrchr(name, '.');
    int stem = (int)(dot && dot > name ? (size_t)(dot - asked) : strlen(asked));
    while (text_format(page->text, sizeof page->text, "%.*s." ATTEMPT_PREFIX "%ld%s", stem, asked,
                       attempt, asked + stem) &&
           access(page->text, F_OK) == 0)
        attempt++;
    return page->text;
}

static void report(const struct launch_result *job, bool as_json)
{
    const struct session *session = job->session;
    const char *folder = session->folder.at.text;
    struct warnings warnings = session->recorder.warnings;
    struct summary summary = {0};
    struct error error;
    struct path page;
    DOCUMENT(document, choose_page(job->html, &session->folder, &page), &warnings);
    char **command = secrets_hide_in_command(session->options.command, &document.arena);

    if (!summary_of_folder(&summary, folder, session->options.stats, session->result, &warnings,
                           &error)) {
        say("there is no summary: %s", error.text);
        summary_free(&summary);
        return;
    }
    if (session->options.energy) {
        struct outcome outcome = energy_control_outcome(&session->energy);
        summary.pipeline = outcome.pipeline;
        summary.plan = outcome.plan;
    }
    if (command)
        document_code(&document, command);
    if (!describe_summary(&document, &summary, &error))
        complain(&error);
    add_warnings(&document, session);
    if (!as_json && !document_print(stderr, &document, &error))
        complain(&error);
    if (*folder && !write_summary(folder, &summary, &warnings, &error))
        complain(&error);
    if (!document_write_page(&document, &error))
        complain(&error);
    else if (job->html)
        say("the report is in %s", document.page_path);
    summary_free(&summary);
}

int launch_and_report(const struct session_options *session, const struct launch_options *launch,
                      bool as_json)
{
    struct launch_result job;
    struct error error;

    if (!launch_job(session, launch, &job, &error))
        return complain(&error);
    if (job.session)
        report(&job, as_json);
    return job.status;
}

/* Only a mistake on the command line, or a bound that cannot be held, stops the job starting. */
int run_job(const struct job_settings *settings, struct session_options *session, double window_s)
{
    SCRATCH(arena);
    struct launch_options launch = {.output = settings->output,
                                    .html = settings->html,
                                    .sudo = settings->sudo,
                                    .sidecar = settings->sidecar};
    struct error error;

    session->say = say_line;
    if (!parse_recording(settings, session, &error) ||
        !parse_gpus(settings->gpus, &launch.more_gpus, &error) ||
        !become_user(session, &launch.was_root, &error) ||
        !load_tariff_for_job(settings->tariff, &arena, &session->stats.tariff, &error))
        return complain(&error);
    choose_windows(&session->stats, window_s);
    return launch_and_report(session, &launch, settings->json);
}
