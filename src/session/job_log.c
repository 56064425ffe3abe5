#include "session/job_log.h"

#include <stdio.h>

#include "base/secrets.h"
#include "base/text.h"

enum { READ_BYTES = 1 << 18, SHOWN_LINES = 5 };

/* As CUDA, PyTorch, JAX, Python, C++, the C library and Slurm put it. */
static const char *const memory_errors[] = {
    "out of memory", "out_of_memory",   "MemoryError", "ALLOC_FAILED", "RESOURCE_EXHAUSTED",
    "bad_alloc",     "allocate memory", "oom-kill",    "oom_kill",     NULL};

static const char *const other_errors[] = {"error: ", "exception: ", NULL};

/* A launcher reports its worker's failure last, and at length. */
static const char *const launcher_errors[] = {"ChildFailedError", "CalledProcessError",
                                              "srun: error", NULL};

static bool holds_any(const char *line, const char *const *parts)
{
    while (*parts && !strcasestr(line, *parts))
        parts++;
    return *parts;
}

/* The session writes to the same log, and only its failure to start the job concerns the job. */
static bool is_the_jobs(const char *line)
{
    return *line && (!text_starts_with(line, "wattshed: ") ||
                     text_starts_with(line, "wattshed: cannot run"));
}

static char *read_end(const char *path, struct arena *arena)
{
    char *text = NEW(arena, char, READ_BYTES + 1);
    FILE *file = text ? fopen(path, "re") : NULL;

    if (!file)
        return NULL;

    bool is_cut = fseek(file, -READ_BYTES, SEEK_END) == 0;
    size_t length = fread(text, 1, READ_BYTES, file);
    fclose(file);
    for (size_t i = 0; i < length; i++)
        if (!text[i])
            text[i] = ' ';
    return is_cut ? text + strcspn(text, "\r\n") : text;
}

static char *show_line(const char *line, struct arena *arena)
{
    struct shown_text shown = secrets_hide(line);

    text_make_printable(shown.text);
    return CLONE(arena, shown.text, strlen(shown.text) + 1);
}

struct log_ending job_log_read_ending(const char *path, struct arena *arena)
{
    SCRATCH(scratch);
    struct log_ending ending = {.lines = NEW(arena, char *, SHOWN_LINES + 2)};
    const char *latest[SHOWN_LINES], *cause = NULL;
    int count = 0, cause_at = 0, shown = 0;

    for (char *rest = read_end(path, &scratch); rest;) {
        const char *line = text_trim(strsep(&rest, "\r\n"));
        bool lacks_memory = holds_any(line, memory_errors);

        if (!is_the_jobs(line))
            continue;
        if (lacks_memory || (!ending.out_of_memory && holds_any(line, other_errors) &&
                             !holds_any(line, launcher_errors))) {
            cause = line;
            cause_at = count;
        }
        ending.out_of_memory |= lacks_memory;
        latest[count++ % SHOWN_LINES] = line;
    }
    if (!ending.lines)
        return ending;
    if (cause && cause_at < count - SHOWN_LINES)
        ending.lines[shown++] = show_line(cause, arena);
    for (int i = max_int(count - SHOWN_LINES, 0); i < count; i++)
        ending.lines[shown++] = show_line(latest[i % SHOWN_LINES], arena);
    return ending;
}
