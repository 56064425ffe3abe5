#include "session/run_folder.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/runs/run_attempts.h"
#include "analysis/runs/run_files.h"
#include "analysis/runs/run_options_file.h"
#include "base/json.h"
#include "base/secrets.h"
#include "base/text.h"

#define LINE_FORMAT (JSON_COMPACT | JSON_REAL_PRECISION(12))
#define DEFAULT_PARENT "wattshed-runs"
#define SILENCE_S 300 /* without a row of power, after which a task has surely ended */

static const struct {
    const char *name, *heading;
} logs[RUN_LOGS] = {
    [POWER_LOG] = {POWER_FILE, "timestamp,gpu,power_w,energy_j,core_mhz,memory_mhz,utilisation,"
                               "clock_reasons,age_s,phase\n"},
    [EVENT_LOG] = {EVENTS_FILE, ""},
    [PROGRESS_LOG] = {PROGRESS_FILE, ""},
    [RESULT_LOG] = {RESULTS_FILE, ""},
    [STEP_LOG] = {STEPS_FILE, "step,rank,kind,time_s,span_s,energy_j,core_mhz,clock_reasons\n"},
    [TURN_LOG] = {TURNS_FILE, ""},
    [REQUEST_LOG] = {REQUESTS_FILE, "timestamp,gpu,setting,value\n"},
    [RAMP_LOG] = {RAMP_FILE, "timestamp,time_s,power_w,filler_w,working_w,held\n"},
};

/* "starting-HOST-", which a session's process number follows. */
static struct phrase unclaimed_prefix(void)
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, HOST_NAME_MAX);
    return phrase_format(UNCLAIMED_PREFIX "%s-", host);
}

/* Whether an entry is the subfolder of a session that may be running, as any on another host may.
 */
static bool is_starting(const struct run_folder *folder, const char *name)
{
    struct phrase ours = unclaimed_prefix();
    char *rest;

    if (!text_starts_with(name, ours.text))
        return text_starts_with(name, UNCLAIMED_PREFIX);

    pid_t pid = (pid_t)strtol(name + strlen(ours.text), &rest, 10);
    if (pid == getpid()) /* a container gives out the same numbers each time */
        return *folder->at.text;
    return *rest || kill(pid, 0) == 0 || errno != ESRCH;
}

enum peer { UNKNOWN_LAUNCH, SAME_LAUNCH, EARLIER_LAUNCH };

static enum peer judge_task(const struct run_folder *folder, const char *attempt, const char *name)
{
    json_auto_t *run = NULL;
    struct path task, log;
    struct error unused;
    struct stat status;

    if (!path_join(&task, attempt, name, &unused) ||
        !run_load(task.text, RUN_FILE, RUN_VERSION, &run, &unused))
        return UNKNOWN_LAUNCH;

    bool silent = path_join(&log, task.text, POWER_FILE, &unused) && stat(log.text, &status) == 0 &&
                  difftime(time(NULL), status.st_mtime) > SILENCE_S;
    return silent || strcmp(text_at(run, "launch"), folder->task.launch) != 0 ? EARLIER_LAUNCH
                                                                              : SAME_LAUNCH;
}

/* An attempt is open to a session if it is empty, or if the job's other sessions have begun it. */
static bool is_open(const struct run_folder *folder, const char *attempt)
{
    DIR *listing = opendir(attempt);
    enum peer peer = UNKNOWN_LAUNCH;
    bool empty = listing || errno != ENOTDIR, has_tasks = false;

    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *name = entry->d_name;

        if (folder->task.count && text_starts_with(name, TASK_PREFIX)) {
            has_tasks = true;
            peer = peer == UNKNOWN_LAUNCH ? judge_task(folder, attempt, name) : peer;
        } else if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
            empty &= is_starting(folder, name);
        }
    }
    if (listing)
        closedir(listing);
    return has_tasks ? peer != EARLIER_LAUNCH : empty;
}

/* The root counts as the first attempt if it has a record, other than our own subfolder. */
static int next_attempt(const struct run_folder *folder)
{
    const char *root = folder->root.text;
    bool has_record = *folder->at.text ? folder_has(root, POWER_FILE) : run_has_record(root);

    return folder->attempt == 0 && has_record ? 2 : folder->attempt + 1;
}

/* Makes the folder of the first attempt that is open, from the present one on. */
static bool find_attempt(struct run_folder *folder, struct error *error)
{
    folder->attempt = max_int(folder->attempt, run_last_attempt(folder->root.text));
    while (run_attempt_path(folder->root.text, folder->attempt, &folder->path, error)) {
        if ((folder->exclusive && folder->attempt == 0) || is_open(folder, folder->path.text))
            return folder_make(folder->path.text, 0777, error);
        if (!folder_has(folder->root.text, "."))
            return refuse(error, "%s is not a folder (name one for the run)", folder->root.text);
        folder->attempt = next_attempt(folder);
    }
    return false;
}

/*
 * Finds an attempt in which nobody else has `name`, and takes it by creating that. So of two runs
 * that race for one attempt, the loser has the next.
 */
static bool take_attempt(struct run_folder *folder, const char *name, mode_t type,
                         struct error *error)
{
    struct path taken;

    while (find_attempt(folder, error) && path_join(&taken, folder->path.text, name, error)) {
        int made = type == S_IFDIR
                       ? mkdir(taken.text, 0777)
                       : open(taken.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

        if (made >= 0)
            return type == S_IFDIR || close(made) == 0;
        if (errno != EEXIST)
            return fail(error, "cannot write in %s: %s", folder->path.text, strerror(errno));
        folder->attempt = next_attempt(folder);
    }
    return false;
}

static bool check_writable(const char *path, struct error *error)
{
    struct path inside;

    return path_join(&inside, path, ".", error) &&
           (access(inside.text, W_OK) == 0 ||
            fail(error, "cannot write in %s: %s", path, strerror(errno)));
}

static json_t *describe(const struct run_folder *folder, const struct folder_contents *contents)
{
    SCRATCH(scratch);
    json_t *words = json_array();
    char started[32], host[HOST_NAME_MAX + 1] = "";

    for (char **word = secrets_hide_in_command(contents->command, &scratch); word && *word;
         word++) {
        text_make_printable(*word);
        json_array_append_new(words, json_string(*word));
    }
    strftime(started, sizeof started, "%FT%T%z", &folder->started);
    gethostname(host, HOST_NAME_MAX);
    text_make_printable(host);
    return json_pack("{si ss ss ss ss so so sb ss*}", "version", RUN_VERSION, "wattshed",
                     WATTSHED_VERSION, "basis", run_basis(), "started", started, "host", host,
                     "command", words, "options", json_of_stats_options(contents->stats), "dry_run",
                     contents->logs[REQUEST_LOG], "launch",
                     folder->task.count ? folder->task.launch : NULL);
}

static void name_root(struct run_folder *folder, const char *path)
{
    char stamp[32];

    *folder = (struct run_folder){.named = path, .made = path && access(path, F_OK) != 0};
    localtime_r(&(time_t){time(NULL)}, &folder->started);
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", &folder->started);
    if (path)
        TEXT_COPY(folder->root.text, path);
    else
        text_format(folder->root.text, PATH_MAX, DEFAULT_PARENT "/%s-%d", stamp, (int)getpid());
    folder->path = folder->root;
}

/* A full disk is no mistake in the folder's name, so it must not keep the job from starting. */
static bool lacks_room(const struct error *error)
{
    return !error->bad_input && (errno == ENOSPC || errno == EDQUOT);
}

bool run_folder_reserve(struct run_folder *folder, const char *path, struct error *error)
{
    name_root(folder, path);
    return !path || (find_attempt(folder, error) && check_writable(folder->path.text, error)) ||
           lacks_room(error);
}

void run_folder_adopt(struct run_folder *folder, const char *path)
{
    name_root(folder, path);
    folder->exclusive = true;
}

bool run_folder_reserve_for_task(struct run_folder *folder, const char *path, struct task task,
                                 struct error *error)
{
    struct phrase name = phrase_format(TASK_PREFIX "%ld", task.number);

    name_root(folder, path);
    folder->task = task;
    if (!take_attempt(folder, name.text, S_IFDIR, error) && !lacks_room(error))
        return false;

    struct path attempt = folder->path;
    return path_join(&folder->path, attempt.text, name.text, error);
}

static bool open_logs(struct run_folder *folder, const bool *wanted, struct error *error)
{
    for (int log = 0; log < RUN_LOGS; log++) {
        if (!wanted[log] || folder->files[log])
            continue;
        if (!spool_open(&folder->spools[log], folder->at.text, logs[log].name,
                        log == EVENT_LOG ? GAP_EVENT_LINE : "", error))
            return false;
        folder->files[log] = folder->spools[log].file;
        fputs(logs[log].heading, folder->files[log]);
    }
    return true;
}

bool run_folder_flush(struct run_folder *folder, struct error *error)
{
    struct path file;

    if (folder->lacks_description)
        folder->lacks_description = !path_join(&file, folder->at.text, RUN_FILE, error) ||
                                    !json_write(file.text, json_incref(folder->description), error);

    bool written = !folder->lacks_description;
    for (int log = 0; log < RUN_LOGS; log++)
        written &= !folder->files[log] || spool_flush(&folder->spools[log], folder->at.text, error);
    return written;
}

bool run_folder_open(struct run_folder *folder, const struct folder_contents *contents,
                     struct error *error)
{
    bool shared = contents->shared && folder->named;
    struct phrase name = phrase_format("%s%d", unclaimed_prefix().text, (int)getpid());
    struct path at;

    if (!shared && !folder->task.count && !take_attempt(folder, POWER_FILE, S_IFREG, error))
        return false;
    at = folder->path;
    if ((shared && !path_join(&at, folder->path.text, name.text, error)) ||
        !folder_make(at.text, 0777, error))
        return false;
    folder->at = at;
    if (!open_logs(folder, contents->logs, error))
        return false;
    folder->description = describe(folder, contents);
    folder->lacks_description = true;
    run_folder_flush(folder, error); /* which the recorder repeats, and warns of */
    return true;
}

void run_folder_list_gpus(struct run_folder *folder, json_t *uuids)
{
    struct error unused; /* the recorder flushes again, and warns */

    folder->lacks_description |= json_object_set_new(folder->description, "gpus", uuids) == 0;
    run_folder_flush(folder, &unused);
}

bool run_folder_open_nowhere(struct run_folder *folder, const struct folder_contents *contents)
{
    struct error unused;

    run_folder_discard(folder);
    folder->failed = true;
    return open_logs(folder, contents->logs, &unused);
}

/* Moves the description and the logs to another folder, or with NULL removes them. */
static bool move_files(struct run_folder *folder, const char *target, struct error *error)
{
    struct path from, to;

    for (int log = 0; log <= RUN_LOGS; log++) {
        const char *name = log < RUN_LOGS ? logs[log].name : RUN_FILE;

        if (log < RUN_LOGS)
            spool_unmark(&folder->spools[log]);
        if (!path_join(&from, folder->at.text, name, error) ||
            (target && !path_join(&to, target, name, error)))
            return false;
        if ((target ? rename(from.text, to.text) : unlink(from.text)) != 0 && errno != ENOENT)
            return fail(error, "cannot move %s: %s", from.text, strerror(errno));
    }
    return true;
}

static bool is_in_subfolder(const struct run_folder *folder)
{
    return *folder->at.text && strcmp(folder->at.text, folder->path.text) != 0;
}

/* Each rmdir fails if another run has put something there. */
static void remove_empty_folders(const struct run_folder *folder)
{
    struct error unused;
    struct path attempt;

    if (folder->task.count || !folder->named)
        rmdir(folder->path.text);
    if (folder->attempt && run_attempt_path(folder->root.text, folder->attempt, &attempt, &unused))
        rmdir(attempt.text);
    if (folder->made || (!folder->named && *folder->at.text))
        rmdir(folder->named ? folder->root.text : DEFAULT_PARENT);
}

/* By now the job may have put files of its own in the attempt's folder, or another run taken it. */
bool run_folder_claim(struct run_folder *folder, struct error *error)
{
    if (!is_in_subfolder(folder))
        return true;
    if (!take_attempt(folder, POWER_FILE, S_IFREG, error) ||
        !move_files(folder, folder->path.text, error))
        return false;
    rmdir(folder->at.text);
    folder->at = folder->path;
    return true;
}

void run_folder_discard(struct run_folder *folder)
{
    bool has_files = *folder->at.text && folder->files[POWER_LOG];
    struct error unused;

    for (int log = 0; log < RUN_LOGS; log++)
        if (folder->files[log])
            spool_discard(&folder->spools[log]);
    json_decref(folder->description);
    folder->description = NULL;
    folder->lacks_description = false;
    if (has_files && move_files(folder, NULL, &unused) && is_in_subfolder(folder))
        rmdir(folder->at.text);
    remove_empty_folders(folder);
    *folder->at.text = '\0';
}

/* Writes a number, or nothing for NAN, and the comma after it. */
static void write_cell(FILE *file, int decimals, double value)
{
    if (!isnan(value))
        fprintf(file, "%.*f", decimals, value);
    fputc(',', file);
}

void power_row_write(FILE *file, const char *uuid, double epoch_s, const struct power_row *row)
{
    flockfile(file);
    fprintf(file, "%.3f,%s,", row->sample.at_s + epoch_s, uuid);
    write_cell(file, 2, row->sample.power_w);
    write_cell(file, 3, row->energy_j);
    write_cell(file, 0, row->sample.core_mhz);
    write_cell(file, 0, row->sample.memory_mhz);
    write_cell(file, 2, row->sample.utilisation);
    write_cell(file, 0, row->sample.reasons);
    write_cell(file, 2, row->age_s);
    fprintf(file, "%s\n", row->phase ? row->phase : "");
    funlockfile(file);
}

/* Where a spreadsheet splits at semicolons, it ignores quotes that start within a line. */
void phase_cell(const char *name, char cell[static PHASE_CELL_SIZE])
{
    char text[PHASE_CELL_SIZE / 2 - 4]; /* leaves room to double every quote */

    TEXT_COPY(text, name);
    text_make_printable(text);
    *cell++ = '"';
    if (!isalpha((unsigned char)*text))
        *cell++ = '\'';
    for (const char *at = text; *at; at++) {
        if (*at == '"')
            *cell++ = '"';
        *cell++ = (char)(*at == ';' ? ',' : *at);
    }
    *cell++ = '"';
    *cell = '\0';
}

void run_folder_add_line(struct run_folder *folder, enum run_log log, const json_t *line)
{
    FILE *file = folder->files[log];

    json_dumpf(line, file, LINE_FORMAT);
    fputc('\n', file);
    fflush(file);
}

json_t *run_folder_round(json_t *line)
{
    char *text = json_dumps(line, LINE_FORMAT);
    json_t *rounded = text ? json_loads(text, 0, NULL) : NULL;

    free(text);
    json_decref(rounded ? line : NULL);
    return rounded ? rounded : line;
}

void run_folder_add_step(struct run_folder *folder, const struct rank_table *table)
{
    FILE *file = folder->files[STEP_LOG];

    for (int i = 0; i < table->size; i++) {
        const struct job_rank *rank = &table->ranks[i];
        const struct step_report *report = &rank->reports[0];

        fprintf(file, "%ld,%d,%s,%.6f,%.6f,", report->step, i, rank->kind, report->time_s,
                report->span_s);
        write_cell(file, 3, rank_table_shares_gpu(table, rank) ? NAN : report->energy_j);
        write_cell(file, 0, report->core_mhz);
        fprintf(file, "%u\n", report->reasons);
    }
    fflush(file);
}
