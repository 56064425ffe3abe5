#include "plan/files/trial_files.h"

#include "plan/files/op_columns.h"

enum { RUNS_MAX = 1000 };

enum { OP_RUN = OP_COLUMNS, OP_TIME };
static const struct column op_columns[] = {COLUMNS_OF_OP, COLUMN_RUN, COLUMN_TIME};

enum { STEP_RUN, STEP_RANK, STEP_TIME, STEP_ENERGY };
static const struct column step_columns[] = {
    COLUMN_RUN,
    {.name = "stage", .aliases = " rank ", .dimension = WHOLE},
    {.name = "step_time", .aliases = " time ", .dimension = SECONDS, .positive = true},
    COLUMN_ENERGY,
};

/* The runs' numbers, ascending, so that the order of rows changes nothing. */
struct runs {
    int count;
    int numbers[RUNS_MAX];
};

static int find_run(const struct runs *runs, int number)
{
    for (int i = 0; i < runs->count; i++)
        if (runs->numbers[i] == number)
            return i;
    return -1;
}

static bool list_runs(const struct table *ops, struct runs *runs, struct error *error)
{
    runs->count = 0;
    for (int row = 0; row < ops->rows; row++) {
        int number = table_int(ops, row, OP_RUN);
        if (find_run(runs, number) >= 0)
            continue;
        if (runs->count == RUNS_MAX)
            return table_refuse(ops, row, error, "there are over %d runs (a handful is enough)",
                                RUNS_MAX);
        int at = runs->count++;
        for (; at > 0 && runs->numbers[at - 1] > number; at--)
            runs->numbers[at] = runs->numbers[at - 1];
        runs->numbers[at] = number;
    }
    return true;
}

static bool take_ops(const struct table *ops, const struct runs *runs, struct trials *trials,
                     struct error *error)
{
    struct error fault;

    for (int row = 0, op; row < ops->rows; row++) {
        struct trial *trial = &trials->items[find_run(runs, table_int(ops, row, OP_RUN))];
        if (!op_table_take(ops, row, trials->graph, trial->core_mhz, &op, error))
            return false;
        trial->op_s[op] = table_value(ops, row, OP_TIME);
    }
    for (int i = 0; i < runs->count; i++)
        if (!op_table_check_complete(trials->graph, trials->items[i].core_mhz, &fault))
            return refuse(error, "%s: in run %d %s", ops->path, runs->numbers[i], fault.text);
    return true;
}

static bool take_steps(const struct table *steps, const struct runs *runs, struct trials *trials,
                       struct error *error)
{
    int ranks = trials->graph->ranks;
    const char *noun = ranks == trials->graph->stages ? "stage" : "rank";

    for (int row = 0; row < steps->rows; row++) {
        int number = table_int(steps, row, STEP_RUN), rank = table_int(steps, row, STEP_RANK);
        int run = find_run(runs, number);

        if (run < 0)
            return table_refuse(steps, row, error,
                                "run %d has no operations (list the same runs in both tables)",
                                number);
        if (rank >= ranks)
            return table_refuse(steps, row, error, "%s %d has no operations (write 0 to %d)", noun,
                                rank, ranks - 1);
        struct trial *trial = &trials->items[run];
        if (trial->step_s[rank] > 0)
            return table_refuse(steps, row, error, "%s %d of run %d is listed twice (keep one row)",
                                noun, rank, number);
        trial->step_s[rank] = table_value(steps, row, STEP_TIME);
        trial->energy_j[rank] = table_value(steps, row, STEP_ENERGY);
    }
    for (int run = 0; run < runs->count; run++)
        for (int rank = 0; rank < ranks; rank++)
            if (trials->items[run].step_s[rank] == 0)
                return refuse(error, "%s: there is no row for %s %d of run %d", steps->path, noun,
                              rank, runs->numbers[run]);
    return true;
}

bool trials_read(const char *ops_path, const char *steps_path, struct schedule_choice schedule,
                 struct arena *arena, struct trials *trials, struct error *error)
{
    SCRATCH(scratch);
    struct table ops, steps;
    struct runs runs;

    if (!table_read(ops_path, op_columns, COUNT_OF(op_columns), &scratch, &ops, error) ||
        !table_read(steps_path, step_columns, COUNT_OF(step_columns), &scratch, &steps, error) ||
        !list_runs(&ops, &runs, error))
        return false;

    struct graph *graph = NEW(arena, struct graph, 1);
    *trials = (struct trials){graph, NEW(arena, struct trial, runs.count), runs.count};
    if (arena->failed)
        return fail_memory(error);
    if (!op_table_graph(&ops, schedule, arena, graph, error))
        return false;
    for (int i = 0; i < runs.count; i++)
        if (!trial_create(graph, arena, &trials->items[i], error))
            return false;
    return take_ops(&ops, &runs, trials, error) && take_steps(&steps, &runs, trials, error);
}
