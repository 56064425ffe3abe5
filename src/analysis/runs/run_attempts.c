#include "analysis/runs/run_attempts.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "analysis/runs/run_files.h"
#include "base/text.h"

enum { NUMBER_DIGITS_MAX = 9 };

bool run_attempt_path(const char *folder, int attempt, struct path *path, struct error *error)
{
    char name[32];

    if (attempt == 0)
        return TEXT_COPY(path->text, folder) || refuse(error, "the run folder's path is too long");
    text_format(name, sizeof name, ATTEMPT_PREFIX "%d", attempt);
    return path_join(path, folder, name, error);
}

/* The 3 of "task-3", or -1 for a name of another form. */
static int number_after(const char *name, const char *prefix)
{
    if (!text_starts_with(name, prefix))
        return -1;

    const char *digits = name + strlen(prefix);
    size_t count = strlen(digits);
    if (count == 0 || count > NUMBER_DIGITS_MAX || strspn(digits, "0123456789") < count)
        return -1;
    return (int)strtol(digits, NULL, 10);
}

/* The highest such number under `limit` among a folder's entries, or -1. */
static int find_highest(const char *folder, const char *prefix, int limit)
{
    DIR *listing = opendir(folder);
    int highest = -1;

    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (number_after(entry->d_name, prefix) < limit)
            highest = max_int(highest, number_after(entry->d_name, prefix));
    if (listing)
        closedir(listing);
    return highest;
}

int run_last_attempt(const char *folder)
{
    return max_int(find_highest(folder, ATTEMPT_PREFIX, INT_MAX), 0);
}

bool run_has_record(const char *folder)
{
    struct path unclaimed;

    return folder_has(folder, RUN_FILE) || folder_has(folder, POWER_FILE) ||
           folder_has(folder, TURNS_FILE) || find_highest(folder, TASK_PREFIX, INT_MAX) >= 0 ||
           folder_has(folder, TRIAL_FILE) || folder_has(folder, TRIAL_PREFIX "1") ||
           run_locate(folder, &unclaimed) != folder;
}

bool run_keeps_file(const char *name)
{
    return fnmatch("@(" RUN_FILE "|" STEPS_FILE "|" POWER_FILE "|" EVENTS_FILE "|" TURNS_FILE
                   "|" PROGRESS_FILE "|" RESULTS_FILE "|" REQUESTS_FILE "|" SUMMARY_FILE
                   "|" RAMP_FILE "|" TRIAL_FILE
                   "|@(profile|plan|kernels)-+([0-9]).csv|sequence-+([0-9]).txt)",
                   name, FNM_EXTMATCH) == 0;
}

const char *run_find_latest(const char *path, struct path *found, struct warnings *warnings)
{
    bool wants_first = strchr(path, '/') && strcmp(strrchr(path, '/'), "/.") == 0;
    int attempt = wants_first ? 0 : run_last_attempt(path);
    struct error unused;

    while (attempt > 0 &&
           !(run_attempt_path(path, attempt, found, &unused) && run_has_record(found->text)))
        attempt = find_highest(path, ATTEMPT_PREFIX, attempt);
    if (attempt <= 0)
        return path;
    if (attempt > 1)
        warn(warnings,
             "%s holds several attempts, and only the latest counts here: %s (the first is %s/%s)",
             path, found->text, path, run_has_record(path) ? "." : ATTEMPT_PREFIX "1");
    return found->text;
}

struct record_list {
    struct arena *arena;
    char **paths;
    int count, capacity;
};

static void add_record(struct record_list *list, const char *path)
{
    list->paths =
        arena_grow(list->arena, list->paths, list->count, &list->capacity, sizeof *list->paths);
    if (list->paths)
        list->paths[list->count++] = path ? CLONE(list->arena, path, strlen(path) + 1) : NULL;
}

static int is_task(const struct dirent *entry)
{
    return number_after(entry->d_name, TASK_PREFIX) >= 0 ||
           number_after(entry->d_name, TRIAL_PREFIX) >= 0;
}

static void add_attempt(struct record_list *list, const char *folder)
{
    struct dirent **tasks = NULL;
    int count = folder_has(folder, RUN_FILE) ? 0 : scandir(folder, &tasks, is_task, versionsort);
    int before = list->count;
    struct error unused;
    struct path task;

    for (int i = 0; i < count; i++) {
        if (!list->arena->failed && path_join(&task, folder, tasks[i]->d_name, &unused) &&
            run_has_record(task.text))
            add_record(list, task.text);
        free(tasks[i]);
    }
    free(tasks);
    if (list->count == before && !list->arena->failed)
        add_record(list, folder);
}

char **run_find_records(char **paths, struct arena *arena, struct warnings *warnings)
{
    struct record_list list = {.arena = arena};
    struct path latest;

    for (; *paths && !arena->failed; paths++)
        add_attempt(&list, run_find_latest(*paths, &latest, warnings));
    if (!arena->failed)
        add_record(&list, NULL);
    return arena->failed ? NULL : list.paths;
}
