#include "session/run_folder.h"

#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "analysis/runs/run_files.h"
#include "base/environment.h"
#include "base/json.h"
#include "base/text.h"
#include "plan/files/pipeline_files.h"
#include "policy/files/kernel_profile_files.h"
#include "session/power_file.h"

#define DEFAULT_PARENT "wattshed-runs"

static const struct {
    const char *name, *heading;
} logs[RUN_LOGS] = {
    [POWER_LOG] = {POWER_FILE, POWER_HEADING},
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
                     "basis", environment(ENV_SIMULATION) ? "simulated" : "measured", "started",
                     started, "command", words, "options", json_of_stats_options(contents->stats),
                     "dry_run", contents->logs[REQUEST_LOG]);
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

static bool open_logs(struct run_folder *folder, struct error *error)
{
    struct path path = {"/dev/null"};

    for (int log = 0; log < RUN_LOGS; log++) {
        if (!folder->wanted[log])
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

    memcpy(folder->wanted, contents->logs, sizeof folder->wanted);
    gethostname(name + strlen(name), HOST_NAME_MAX);
    TEXT_APPEND(name, "-%d", (int)getpid());
    if ((contents->shared && folder->named && !path_join(&at, folder->path.text, name, error)) ||
        !check_empty(at.text, error) || !folder_make(at.text, 0777, error))
        return false;
    folder->at = at;
    return path_join(&file, at.text, RUN_FILE, error) &&
           json_write(file.text, describe(contents, &folder->started), error) &&
           open_logs(folder, error);
}

bool run_folder_open_nowhere(struct run_folder *folder)
{
    struct error unused;

    run_folder_discard(folder);
    folder->failed = true;
    return open_logs(folder, &unused);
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

void run_folder_close(struct run_folder *folder)
{
    for (int log = 0; log < RUN_LOGS; log++)
        if (folder->files[log])
            fclose(folder->files[log]);
    memset(folder->files, 0, sizeof folder->files);
}

/* Each rmdir fails if another run has put something there. */
void run_folder_discard(struct run_folder *folder)
{
    struct error unused;

    run_folder_close(folder);
    if (*folder->at.text && move_files(folder, NULL, &unused) &&
        (is_in_subfolder(folder) || !folder->named))
        rmdir(folder->at.text);
    if (folder->made || (!folder->named && *folder->at.text))
        rmdir(folder->named ? folder->path.text : DEFAULT_PARENT);
    *folder->at.text = '\0';
}

/* A line that a full disk has cut short must not spoil the next, so each starts afresh. */
bool run_folder_add_result(struct run_folder *folder, const json_t *result)
{
    FILE *file = folder->files[RESULT_LOG];

    if (ferror(file))
        fputc('\n', file);
    clearerr(file);
    json_dumpf(result, file, JSON_COMPACT | JSON_REAL_PRECISION(12));
    fputc('\n', file);
    return fflush(file) == 0 && !ferror(file) && *folder->at.text;
}

bool run_folder_add_step(struct run_folder *folder, const struct rank_table *ranks,
                         struct error *error)
{
    FILE *file = folder->files[STEP_LOG];

    for (int rank = 0; rank < ranks->size; rank++) {
        const struct member *member = &ranks->members[rank];
        const struct step_report *report = &member->reports[0];

        fprintf(file, "%ld,%d,%s,%.6f,%.6f,", report->step, rank, member->kind, report->time_s,
                report->span_s);
        write_cell(file, 3, rank_table_shares_gpu(ranks, member) ? NAN : report->energy_j);
        write_cell(file, 0, report->core_mhz);
        fprintf(file, "%u\n", report->reasons);
    }
    return fflush(file) == 0 ||
           fail(error, "cannot write %s/" STEPS_FILE ": %s", folder->at.text, strerror(errno));
}

static bool name_numbered(const struct run_folder *folder, const char *stem, int number,
                          const char *type, struct path *path, struct error *error)
{
    char name[32];

    text_format(name, sizeof name, "%s-%d.%s", stem, number, type);
    return path_join(path, folder->at.text, name, error);
}

bool run_folder_add_profile(struct run_folder *folder, const struct profile *profile,
                            struct error *error)
{
    struct path path;

    return name_numbered(folder, "profile", ++folder->profiles, "csv", &path, error) &&
           profile_write(path.text, profile, error);
}

bool run_folder_add_kernels(struct run_folder *folder, const struct schedule_set *schedules,
                            struct error *error)
{
    struct path table, sequence;

    folder->kernel_tables++;
    return name_numbered(folder, "kernels", folder->kernel_tables, "csv", &table, error) &&
           name_numbered(folder, "sequence", folder->kernel_tables, "txt", &sequence, error) &&
           schedule_set_write_table(table.text, schedules, error) &&
           schedule_set_write_sequence(sequence.text, schedules, error);
}

bool run_folder_add_plan(struct run_folder *folder, const struct graph *graph, const int *core_mhz,
                         struct error *error)
{
    struct path path;

    return name_numbered(folder, "plan", ++folder->plans, "csv", &path, error) &&
           plan_write(path.text, graph, core_mhz, error);
}
