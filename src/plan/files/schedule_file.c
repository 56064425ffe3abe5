/*
 * A file has a row for each rank, and a cell such as 2F0 for each action. Only the order of a
 * rank's passes matters, so cells need no columns: any likely separator ends a cell. That also
 * unpacks (0F3;3B1)OVERLAP_F_B into two passes in a row, which is how PyTorch runs it.
 */
#include "plan/files/schedule_file.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/text.h"
#include "plan/schedule.h"
#include "tables/record.h"
#include "tables/source.h"

#define SEPARATORS ",;|() \t\"'\u00a0"

enum { DEFAULT_STAGES_PER_RANK = 2 };

static const struct {
    const char *name;
    enum schedule_kind kind;
} names[] = {
    {"1f1b", SCHEDULE_1F1B},
    {"gpipe", SCHEDULE_GPIPE},
    {"interleaved", SCHEDULE_INTERLEAVED},
    {"interleaved1f1b", SCHEDULE_INTERLEAVED},
};

/* The actions that compute nothing. */
#define OTHER_ACTIONS                                                                   \
    " SEND_F SEND_B RECV_F RECV_B WAIT_SEND_F WAIT_SEND_B UNSHARD RESHARD REDUCE_GRAD " \
    "WAIT_REDUCE_GRAD "

struct reader {
    struct op *ops;
    int *first;
    int count, ranks;
    int owner[STAGES_MAX]; /* each stage's rank, plus one */
};

/* Moves past some digits. Returns their value, up to OPS_MAX, or -1 if there are none. */
static int take_number(char **at)
{
    return isdigit((unsigned char)**at) ? (int)lesser((double)strtol(*at, at, 10), OPS_MAX) : -1;
}

static bool add_op(struct reader *reader, struct op op, struct error *error)
{
    if (!graph_check_size(op.stage + 1, op.microbatch + 1, error))
        return false;

    int *owner = &reader->owner[op.stage];
    if (*owner && *owner != reader->ranks + 1)
        return refuse(error, "stage %d is on rank %d already (write one row for each rank)",
                      op.stage, *owner - 1);
    *owner = reader->ranks + 1;
    reader->ops[reader->count++] = op;
    return true;
}

static bool read_cell(struct reader *reader, char *cell, struct error *error)
{
    if (strcasecmp(cell, "OVERLAP_F_B") == 0 || strcasecmp(cell, "None") == 0)
        return true;

    char *action = cell;
    int stage = take_number(&action);
    size_t length = strcspn(action, "0123456789");
    char *end = action + length;
    int microbatch = take_number(&end);
    const char *letter = length == 1 ? strchr(PASS_LETTERS, toupper((unsigned char)*action)) : NULL;
    enum pass pass = letter ? (enum pass)(letter - PASS_LETTERS) : PASS_COUNT;
    char name[32];

    text_format(name, sizeof name, "%.*s", (int)length, action);
    if (stage >= 0 && !*end && text_is_among(name, OTHER_ACTIONS, false))
        return true;
    if (stage >= 0 && !*end && pass < OPTIMIZER && microbatch >= 0)
        return add_op(reader, (struct op){stage, pass, microbatch}, error);
    return refuse(error,
                  "\"%.60s\" is not an action (write a stage, F, B, I or W, and a microbatch, "
                  "such as 2F0)",
                  cell);
}

static bool read_row(struct reader *reader, char *row, struct error *error)
{
    char *rest;

    row += strspn(row, SEPARATORS);
    if (record_is_comment(row) || strncasecmp(row, "sep=", strlen("sep=")) == 0)
        return true;
    for (char *cell = strtok_r(row, SEPARATORS, &rest); cell;
         cell = strtok_r(NULL, SEPARATORS, &rest))
        if (!read_cell(reader, cell, error))
            return false;
    if (reader->count > reader->first[reader->ranks])
        reader->first[++reader->ranks] = reader->count;
    return true;
}

static bool schedule_read(const char *path, struct arena *arena, struct graph *graph,
                          struct error *error)
{
    SCRATCH(scratch);
    struct reader reader = {0};
    char *text;

    if (access(path, F_OK) < 0)
        return refuse(error,
                      "there is no schedule or file \"%s\" (write 1f1b, gpipe, interleaved, or "
                      "the path of a PyTorch CSV)",
                      path);
    if (!source_read(path, &scratch, &text, error))
        return false;
    reader.ops = NEW(&scratch, struct op, strlen(text) / strlen("0F0") + 1);
    reader.first = NEW(&scratch, int, STAGES_MAX + 1);
    if (scratch.failed)
        return fail_memory(error);

    for (int line = 1; text; line++)
        if (!read_row(&reader, strsep(&text, "\n"), error))
            return fail_at(error, "%s:%d", path, line);
    if (reader.count == 0)
        return refuse(error, "%s: there are no passes (write a row such as 0F0,0B0 for each rank)",
                      path);
    return (graph_build(reader.ops, reader.first, reader.ranks, arena, graph, error) &&
            graph_check_complete(graph, error)) ||
           fail_at(error, "%s", path);
}

/* The index of a name, or -1. */
static int find_name(const char *name)
{
    for (int i = 0; i < COUNT_OF(names); i++)
        if (!name || strcasecmp(name, names[i].name) == 0)
            return i;
    return -1;
}

bool schedule_is_file(struct schedule_choice choice)
{
    return find_name(choice.name) < 0;
}

bool schedule_load(struct schedule_choice choice, int stages, int microbatches, struct arena *arena,
                   struct graph *graph, struct error *error)
{
    int found = find_name(choice.name), each = choice.stages_per_rank;

    if (each && (found < 0 || names[found].kind != SCHEDULE_INTERLEAVED))
        return refuse(error, "--stages-per-rank goes with --schedule interleaved");
    if (found < 0)
        return schedule_read(choice.name, arena, graph, error);
    return schedule_build((struct schedule){names[found].kind, stages, microbatches,
                                            each ? each : DEFAULT_STAGES_PER_RANK},
                          arena, graph, error);
}
