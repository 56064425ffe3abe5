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

static bool check_empty(const char *path, struct error *error)
{
    DIR *folder = opendir(path);
    int entries = 0;

    while (folder && entries <= 2 && readdir(folder))
        entries++;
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

static json_t *describe(char *const *command, const struct tm *start)
{
    json_t *words = json_array();
    char started[32];

    for (; *command; command++) {
        char word[PATH_MAX];
        TEXT_COPY(word, *command);
        text_make_printable(word);
        json_array_append_new(words, json_string(word));
    }
    strftime(started, sizeof started, "%FT%T%z", start);
    return json_pack("{si ss ss ss so}", "version", RUN_VERSION, "wattshed", WATTSHED_VERSION,
                     "basis", environment(ENV_SIMULATION) ? "simulated" : "measured", "started",
                     started, "command", words);
}

bool run_folder_reserve(struct run_folder *folder, const char *path, struct error *error)
{
    char stamp[32];

    *folder = (struct run_folder){0};
    localtime_r(&(time_t){time(NULL)}, &folder->started);
    if (!path) {
        strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", &folder->started);
        text_format(folder->path.text, sizeof folder->path.text, "wattshed-runs/%s-%d", stamp,
                    (int)getpid());
        return true;
    }
    TEXT_COPY(folder->path.text, path);
    folder->made = access(path, F_OK) != 0;
    return check_empty(path, error) && folder_make(path, 0777, error) &&
           check_writable(path, error);
}

bool run_folder_open(struct run_folder *folder, char *const *command, struct error *error)
{
    const char *path = folder->path.text;
    struct path file;

    return check_empty(path, error) && folder_make(path, 0777, error) &&
           path_join(&file, path, RUN_FILE, error) &&
           json_write(file.text, describe(command, &folder->started), error);
}

FILE *run_folder_add_file(const struct run_folder *folder, const char *name, const char *heading,
                          struct error *error)
{
    struct path path;

    if (!path_join(&path, folder->path.text, name, error))
        return NULL;
    FILE *file = fopen(path.text, "wxe");
    if (!file) {
        error_set(error, false, "cannot write %s: %s", path.text, strerror(errno));
        return NULL;
    }
    fputs(heading, file);
    fflush(file);
    return file;
}

bool run_folder_start_steps(struct run_folder *folder, struct error *error)
{
    folder->steps = run_folder_add_file(
        folder, STEPS_FILE, "step,rank,kind,time_s,span_s,energy_j,core_mhz,clock_reasons\n",
        error);
    return folder->steps;
}

void run_folder_close(struct run_folder *folder)
{
    if (folder->steps)
        fclose(folder->steps);
    else if (folder->made)
        rmdir(folder->path.text); /* which fails if the run that led has used it */
    folder->steps = NULL;
}

void write_cell(FILE *file, int decimals, double value)
{
    if (!isnan(value))
        fprintf(file, "%.*f", decimals, value);
    fputc(',', file);
}

bool run_folder_add_step(struct run_folder *folder, const struct rank_table *rank_table,
                         struct error *error)
{
    FILE *file = folder->steps;

    if (!file)
        return true;
    for (int rank = 0; rank < rank_table->size; rank++) {
        const struct member *member = &rank_table->members[rank];
        const struct step_report *report = &member->reports[0];

        fprintf(file, "%ld,%d,%s,%.6f,%.6f,", report->step, rank, member->kind, report->time_s,
                report->span_s);
        write_cell(file, 3, rank_table_shares_gpu(rank_table, member) ? NAN : report->energy_j);
        write_cell(file, 0, report->core_mhz);
        fprintf(file, "%u\n", report->reasons);
    }
    return fflush(file) == 0 ||
           fail(error, "cannot write %s/" STEPS_FILE ": %s", folder->path.text, strerror(errno));
}

static bool name_numbered(const struct run_folder *folder, const char *stem, int number,
                          const char *type, struct path *path, struct error *error)
{
    char name[32];

    text_format(name, sizeof name, "%s-%d.%s", stem, number, type);
    return path_join(path, folder->path.text, name, error);
}

bool run_folder_add_profile(struct run_folder *folder, const struct profile *profile,
                            struct error *error)
{
    struct path path;

    return !folder->steps ||
           (name_numbered(folder, "profile", ++folder->profiles, "csv", &path, error) &&
            profile_write(path.text, profile, error));
}

bool run_folder_add_kernels(struct run_folder *folder, const struct schedule_set *schedule_set,
                            struct error *error)
{
    struct path table, sequence;

    folder->kernel_tables++;
    return !folder->steps ||
           (name_numbered(folder, "kernels", folder->kernel_tables, "csv", &table, error) &&
            name_numbered(folder, "sequence", folder->kernel_tables, "txt", &sequence, error) &&
            schedule_set_write_table(table.text, schedule_set, error) &&
            schedule_set_write_sequence(sequence.text, schedule_set, error));
}

bool run_folder_add_plan(struct run_folder *folder, const struct graph *graph, const int *core_mhz,
                         struct error *error)
{
    struct path path;

    return !folder->steps || (name_numbered(folder, "plan", ++folder->plans, "csv", &path, error) &&
                              plan_write(path.text, graph, core_mhz, error));
}
