/*
 * A job that is requeued is given the same run folder again. Its first attempt has the folder
 * itself, and each later one a subfolder. Within an attempt, a launcher's tasks may have one each.
 */
#pragma once

#include "base/arena.h"
#include "base/file.h"

#define ATTEMPT_PREFIX "attempt-"
#define TASK_PREFIX "task-"
#define TRIAL_PREFIX "trial-"

/* Attempt 0 is the folder itself. There is an attempt 1 only where that held somebody's files. */
bool run_attempt_path(const char *folder, int attempt, struct path *path, struct error *error);

/* The highest number that a subfolder has, or 0. */
int run_last_attempt(const char *folder);

/* Whether a run has left anything in this very folder, even if it was killed as it started. */
bool run_has_record(const char *folder);

/* Whether a run folder has, or may come to have, a file of this name. */
bool run_keeps_file(const char *name);

/*
 * The folder of the latest attempt, with a warning if there are others. A path that ends in "/."
 * stands for the first. One that is no folder is returned as it is.
 */
const char *run_find_latest(const char *path, struct path *found, struct warnings *warnings);

/* Does that for each path, and lists an attempt's tasks or trials in its place; or gives NULL. */
char **run_find_records(char **paths, struct arena *arena, struct warnings *warnings);
