#include "session/run_folder.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "analysis/runs/run_files.h"
#include "base/json.h"
#include "base/text.h"

#define DEFAULT_PARENT "wattshed-runs"
#define NOWHERE "/dev/null"

static const struct {
    const char *name, *heading;
} logs[RUN_LOGS] = {
    [POWER_LOG] = {POWER_FILE, "timestamp,gpu,power_w,energy_j,core_mhz,memory_mhz,utilisation,"
                               "clock_reasons,age_s,phase\n"},
    [EVENT_LOG] = {EVENTS_FILE, ""},
    [RESULT_LOG] = {RESULTS_FILE, ""},
    [STEP_LOG] = {STEPS_FILE, "step,rank,kind,time_s,span_s,energy_j,core_mhz,clock_reasons\n"},
    [TURN_LOG] = {TURNS_FILE, ""},
    [REQUEST_LOG] = {REQUESTS_FILE, "timestamp,gpu,setting,value\n"},
};

/* The subfolders of the job's other sessions do not count. */
static bool check_empty(const char *path, struct error *error)
{
    DIR *folder = opendir(path);
    int entries = 0;

    for (const struct dirent *entry; folder && entries <= 2 && (entry = readdir(folder));)
        entries += !text_starts_with(entry->d_name, UNCLAIMED_PREFIX);
    if (folder)
        closedir(folder);
    return entries <= 2 || refuse(error, "%s already holds files (name a new folder)", path);
}

static bool check_writable(const char *path, struct error *error)
{
    struct path inside;

    return path_join(&inside, path, ".", error) &&
           (access(inside.text, W_OK) == 0 ||
            fail(error, "cannot write in %s: %s", path, strerror(errno)));
}

static json_t *describe(const struct folder_contents *contents, const struct tm *start)
{
    json_t *words = json_array();
    char started[32];

    for (char *const *command = contents->command; *command; command++) {
        char word[PATH_MAX];
        TEXT_COPY(word, *command);
        text_make_printable(word);
        json_array_append_new(words, json_string(word));
    }
    strftime(started, sizeof started, "%FT%T%z", start);
    return json_pack("{si ss ss ss so so sb}", "version", RUN_VERSION, "wattshed", WATTSHED_VERSION,
                     "basis", run_basis(), "started", started, "command", words, "options",
                     json_of_stats_options(contents->stats), "dry_run",
                     contents->logs[REQUEST_LOG]);
}

bool run_folder_reserve(struct run_folder *folder, const char *path, struct error *error)
{
    char stamp[32];

    *folder = (struct run_folder){.named = path};
    localtime_r(&(time_t){time(NULL)}, &folder->started);
    if (!path) {
        strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", &folder->started);
        text_format(folder->path.text, sizeof folder->path.text, DEFAULT_PARENT "/%s-%d", stamp,
                    (int)getpid());
        return true;
    }
    TEXT_COPY(folder->path.text, path);
    folder->made = access(path, F_OK) != 0;
    return check_empty(path, error) && folder_make(path, 0777, error) &&
           check_writable(path, error);
}

/* Of two runs that race for one folder, the one that creates the first log has it. */
static bool open_logs(struct run_folder *folder, const bool *wanted, struct error *error)
{
    struct path path = {NOWHERE};

    for (int log = 0; log < RUN_LOGS; log++) {
        if (!wanted[log] || folder->files[log])
            continue;
        if (*folder->at.text && !path_join(&path, folder->at.text, logs[log].name, error))
            return false;
        folder->files[log] = fopen(path.text, *folder->at.text ? "wxe" : "we");
        if (!folder->files[log])
            return fail(error, "cannot write %s: %s", path.text, strerror(errno));
        fputs(logs[log].heading, folder->files[log]);
        fflush(folder->files[log]);
    }
    return true;
}

bool run_folder_open(struct run_folder *folder, const struct folder_contents *contents,
                     struct error *error)
{
    struct path at = folder->path, file;
    char name[HOST_NAME_MAX + 32] = UNCLAIMED_PREFIX;

    gethostname(name + strlen(name), HOST_NAME_MAX);
    TEXT_APPEND(name, "-%d", (int)getpid());
    if ((contents->shared && folder->named && !path_join(&at, folder->path.text, name, error)) ||
        !check_empty(at.text, error) || !folder_make(at.text, 0777, error))
        return false;
    folder->at = at;
    return open_logs(folder, contents->logs, error) && path_join(&file, at.text, RUN_FILE, error) &&
           json_write(file.text, describe(contents, &folder->started), error);
}

bool run_folder_open_nowhere(struct run_folder *folder, const struct folder_contents *contents)
{
    struct error unused;

    run_folder_discard(folder);
    folder->failed = true;
    return open_logs(folder, contents->logs, &unused);
}

/* Moves the description and the logs to another folder, or with NULL removes them. */
static bool move_files(const struct run_folder *folder, const char *target, struct error *error)
{
    struct path from, to;

    for (int log = 0; log <= RUN_LOGS; log++) {
        const char *name = log < RUN_LOGS ? logs[log].name : RUN_FILE;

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

bool run_folder_claim(struct run_folder *folder, struct error *error)
{
    if (!is_in_subfolder(folder))
        return true;
    if (!check_empty(folder->path.text, error) || !move_files(folder, folder->path.text, error))
        return false;
    rmdir(folder->at.text);
    folder->at = folder->path;
    return true;
}

/* Each rmdir fails if another run has put something there. */
void run_folder_discard(struct run_folder *folder)
{
    bool has_files = *folder->at.text && folder->files[POWER_LOG];
    struct error unused;

    for (int log = 0; log < RUN_LOGS; log++)
        if (folder->files[log])
            folder->files[log] = freopen(NOWHERE, "we", folder->files[log]);
    if (has_files && move_files(folder, NULL, &unused) &&
        (is_in_subfolder(folder) || !folder->named))
        rmdir(folder->at.text);
    if (folder->made || (!folder->named && *folder->at.text))
        rmdir(folder->named ? folder->path.text : DEFAULT_PARENT);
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

/* A line that a full disk has cut short must not spoil the next, so each starts afresh. */
void run_folder_add_result(struct run_folder *folder, const json_t *result)
{
    FILE *file = folder->files[RESULT_LOG];

    if (ferror(file))
        fputc('\n', file);
    clearerr(file);
    json_dumpf(result, file, JSON_COMPACT | JSON_REAL_PRECISION(12));
    fputc('\n', file);
    fflush(file);
}

bool run_folder_add_step(struct run_folder *folder, const struct rank_table *table,
                         struct error *error)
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
    return fflush(file) == 0 ||
           fail(error, "cannot write %s/" STEPS_FILE ": %s", folder->at.text, strerror(errno));
}
