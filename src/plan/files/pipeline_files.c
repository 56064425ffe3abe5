#include "plan/files/pipeline_files.h"

#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/text.h"
#include "plan/files/op_columns.h"
#include "plan/schedule.h"

enum { PROFILE_VERSION = 1, CLOCKS_PER_CURVE_MAX = 4096 };

enum {
    STAGE,
    INSTRUCTION,
    FREQUENCY,
    TIME,
    ENERGY,
    IDLE_POWER,
    TRANSFER,
    OVERHEAD,
    SETTLING,
    SETTLING_ERROR,
    VERSION
};

static const struct column profile_columns[] = {
    COLUMN_STAGE,
    COLUMN_INSTRUCTION,
    COLUMN_FREQUENCY,
    COLUMN_TIME,
    COLUMN_ENERGY,
    {.name = "idle_power", .dimension = WATTS, .optional = true},
    {.name = "transfer", .dimension = SECONDS, .optional = true},
    {.name = "overhead", .dimension = SECONDS, .optional = true},
    {.name = "settling", .dimension = SECONDS, .optional = true},
    {.name = "settling_error", .dimension = SECONDS, .optional = true},
    COLUMN_VERSION,
};

/* Reads a column that holds one value for the whole job, if it is there. */
static bool read_constant(const struct table *table, int column, double *constant,
                          struct error *error)
{
    bool seen = false;

    for (int row = 0; row < table->rows; row++) {
        double value = table_value(table, row, column);
        if (isnan(value))
            continue;
        if (seen && value != *constant)
            return table_refuse(table, row, error,
                                "%s %g differs from %g above (write the same value in every row)",
                                profile_columns[column].name, value, *constant);
        *constant = value;
        seen = true;
    }
    return true;
}

static struct curve *curve_of_row(const struct table *table, int row, const struct profile *profile)
{
    return &profile->curves[table_int(table, row, STAGE)][table_int(table, row, INSTRUCTION)];
}

static bool size_curves(const struct table *table, struct arena *arena, struct profile *profile,
                        struct error *error)
{
    int stages = 0;

    for (int row = 0; row < table->rows; row++) {
        stages = max_int(stages, table_int(table, row, STAGE) + 1);
        if (stages > STAGES_MAX)
            return table_refuse(table, row, error, "stage %d is too large (write 0 to %d)",
                                stages - 1, STAGES_MAX - 1);
    }
    if (!profile_create(stages, arena, profile, error))
        return false;
    for (int row = 0; row < table->rows; row++)
        if (++curve_of_row(table, row, profile)->count > CLOCKS_PER_CURVE_MAX)
            return table_refuse(table, row, error, "one pass has over %d rows (write one a clock)",
                                CLOCKS_PER_CURVE_MAX);
    FOR_CURVES(profile, curve)
        *curve = (struct curve){.points = NEW(arena, struct point, curve->count)};
    return !arena->failed || fail_memory(error);
}

static bool add_point(const struct table *table, int row, struct curve *curve, struct error *error)
{
    struct point point = {table_value(table, row, TIME), table_value(table, row, ENERGY),
                          table_int(table, row, FREQUENCY)};

    for (int i = 0; i < curve->count; i++)
        if (curve->points[i].core_mhz == point.core_mhz)
            return table_refuse(table, row, error,
                                "the %s of stage %d is listed twice at %d MHz (keep one row)",
                                pass_names[table_int(table, row, INSTRUCTION)],
                                table_int(table, row, STAGE), point.core_mhz);
    curve->points[curve->count++] = point;
    return true;
}

bool profile_read(const char *path, struct arena *arena, struct profile *profile,
                  struct error *error)
{
    SCRATCH(scratch);
    struct table table;

    if (!table_read(path, profile_columns, COUNT_OF(profile_columns), &scratch, &table, error) ||
        !table_check_version(&table, VERSION, PROFILE_VERSION, error) ||
        !size_curves(&table, arena, profile, error))
        return false;
    for (int row = 0; row < table.rows; row++)
        if (!add_point(&table, row, curve_of_row(&table, row, profile), error))
            return false;
    FOR_CURVES(profile, curve)
        curve_sort_by_clock(curve);
    return read_constant(&table, IDLE_POWER, &profile->idle_w, error) &&
           read_constant(&table, TRANSFER, &profile->transfer_s, error) &&
           read_constant(&table, OVERHEAD, &profile->overhead_s, error) &&
           read_constant(&table, SETTLING, &profile->settling.time_s, error) &&
           read_constant(&table, SETTLING_ERROR, &profile->settling.error_s, error);
}

bool profile_write(const char *path, const struct profile *profile, struct error *error)
{
    struct outfile outfile;
    char settling[32] = "";

    if (!outfile_open(&outfile, path, error))
        return false;
    if (!isnan(profile->settling.time_s))
        text_format(settling, sizeof settling, ",%.6g,%.6g", profile->settling.time_s,
                    profile->settling.error_s);
    fprintf(outfile.file,
            "stage,instruction,frequency,time,energy,idle_power,transfer,overhead,version%s\n",
            *settling ? ",settling,settling_error" : "");
    for (int stage = 0; stage < profile->stages; stage++)
        for (int pass = 0; pass < PASS_COUNT; pass++) {
            const struct curve *curve = &profile->curves[stage][pass];
            for (const struct point *p = curve->points; p < curve->points + curve->count; p++)
                fprintf(outfile.file, "%d,%s,%d,%.9g,%.9g,%.6g,%.6g,%.6g,%d%s\n", stage,
                        pass_names[pass], p->core_mhz, p->time_s, p->energy_j, profile->idle_w,
                        profile->transfer_s, profile->overhead_s, PROFILE_VERSION, settling);
        }
    return outfile_commit(&outfile, error);
}

/* A table that lists operations starts with these columns. */
enum { OP_STAGE, OP_INSTRUCTION, OP_MICROBATCH, OP_FREQUENCY, OP_RANK, OP_ORDER, OP_COLUMNS };
#define COLUMNS_OF_OP \
    COLUMN_STAGE, COLUMN_INSTRUCTION, COLUMN_MICROBATCH, COLUMN_FREQUENCY, COLUMN_RANK, COLUMN_ORDER

static struct op op_of_row(const struct table *table, int row)
{
    return (struct op){table_int(table, row, OP_STAGE), table_int(table, row, OP_INSTRUCTION),
                       table_int(table, row, OP_MICROBATCH)};
}

struct position {
    int rank, order, row;
};

static int by_position(const void *a, const void *b)
{
    const struct position *p = a, *q = b;

    if (p->rank != q->rank)
        return COMPARE(p->rank, q->rank);
    return p->order != q->order ? COMPARE(p->order, q->order) : COMPARE(p->row, q->row);
}

/* A table of several runs lists each position several times. */
static bool build_listed_graph(const struct table *table, struct arena *arena, struct graph *graph,
                               struct error *error)
{
    SCRATCH(scratch);
    struct position *positions = NEW(&scratch, struct position, table->rows);
    struct op *ops = NEW(&scratch, struct op, table->rows);
    int *first = NEW(&scratch, int, table->rows + 1), ranks = 0, count = 0;

    if (scratch.failed)
        return fail_memory(error);
    for (int row = 0; row < table->rows; row++) {
        if (isnan(table_value(table, row, OP_RANK) + table_value(table, row, OP_ORDER)))
            return table_refuse(
                table, row, error,
                "pipeline_rank or pipeline_order is missing (fill both in every row)");
        positions[row] =
            (struct position){table_int(table, row, OP_RANK), table_int(table, row, OP_ORDER), row};
    }
    qsort(positions, (size_t)table->rows, sizeof *positions, by_position);
    for (const struct position *position = positions; position < positions + table->rows;
         position++) {
        bool new_rank = position == positions || position->rank != position[-1].rank;
        struct op op = op_of_row(table, position->row);

        if (new_rank || position->order != position[-1].order)
            ops[count++] = op;
        else if (!op_equal(op, ops[count - 1]))
            return table_refuse(table, position->row, error,
                                "line %d has the same pipeline_rank and pipeline_order",
                                table->lines[position[-1].row]);
        ranks += new_rank;
        first[ranks] = count;
    }
    return (graph_build(ops, first, ranks, arena, graph, error) &&
            graph_check_complete(graph, error)) ||
           fail_at(error, "%s", table->path);
}

/* The schedule that was chosen, or else the one that the table gives, or else 1F1B. */
static bool op_table_graph(const struct table *table, struct schedule_choice choice,
                           struct arena *arena, struct graph *graph, struct error *error)
{
    int stages = 0, microbatches = 0;
    bool listed = false;

    for (int row = 0; row < table->rows; row++) {
        stages = max_int(stages, table_int(table, row, OP_STAGE) + 1);
        microbatches = max_int(microbatches, table_int(table, row, OP_MICROBATCH) + 1);
        listed |= !isnan(table_value(table, row, OP_ORDER));
    }
    if (!graph_check_size(stages, microbatches, error))
        return fail_at(error, "%s", table->path);
    return listed && !choice.name && !choice.stages_per_rank
               ? build_listed_graph(table, arena, graph, error)
               : schedule_load(choice, stages, microbatches, arena, graph, error);
}

/* Stores a row's clock under its operation, whose number it sets. Zeroes mark those not seen. */
static bool op_table_take(const struct table *table, int row, const struct graph *graph,
                          int *core_mhz, int *op, struct error *error)
{
    struct op named = op_of_row(table, row);

    *op = graph_find(graph, named);
    if (*op < 0)
        return table_refuse(
            table, row, error,
            "the %s of microbatch %d on stage %d is not in the schedule (see --schedule)",
            pass_names[named.pass], named.microbatch, named.stage);
    if (core_mhz[*op])
        return table_refuse(table, row, error,
                            "the %s of microbatch %d on stage %d is listed twice (keep one row)",
                            pass_names[named.pass], named.microbatch, named.stage);
    core_mhz[*op] = table_int(table, row, OP_FREQUENCY);
    return true;
}

/* Refuses clocks among which one was never stored. The error lacks the path. */
static bool op_table_check_complete(const struct graph *graph, const int *core_mhz,
                                    struct error *error)
{
    for (int i = 0; i < graph->count; i++)
        if (!core_mhz[i])
            return refuse(error,
                          "there is no row for the %s of microbatch %d on stage %d (list every "
                          "operation, counting from 0)",
                          pass_names[graph->ops[i].pass], graph->ops[i].microbatch,
                          graph->ops[i].stage);
    return true;
}

enum { PLAN_VERSION = 1 };

/* How far below a profile's lowest clock a prediction may reach, with a warning. */
#define EXTRAPOLATION 0.05

enum { OP_VERSION = OP_COLUMNS };

static const struct column plan_columns[] = {COLUMNS_OF_OP, COLUMN_VERSION};

static bool check_clock(const struct table *table, int row, const struct curve *curve,
                        struct warnings *warnings, struct error *error)
{
    int mhz = table_int(table, row, OP_FREQUENCY);
    int top_mhz = curve->points[0].core_mhz, low_mhz = curve->points[curve->count - 1].core_mhz;

    if (mhz > top_mhz || mhz < low_mhz * (1 - EXTRAPOLATION))
        return table_refuse(table, row, error,
                            "frequency %d is outside the profile's range (write %d to %d MHz)", mhz,
                            low_mhz, top_mhz);
    if (mhz < low_mhz)
        warn(warnings,
             "the plan goes below the profile's lowest clock, %d MHz, and is extrapolated",
             low_mhz);
    return true;
}

bool plan_read(const char *path, struct schedule_choice schedule, struct profile *profile,
               struct arena *arena, struct graph *graph, int **core_mhz, struct warnings *warnings,
               struct error *error)
{
    SCRATCH(scratch);
    struct table table;

    if (!table_read(path, plan_columns, COUNT_OF(plan_columns), &scratch, &table, error) ||
        !table_check_version(&table, OP_VERSION, PLAN_VERSION, error) ||
        !op_table_graph(&table, schedule, arena, graph, error))
        return false;
    if (graph->stages != profile->stages)
        return refuse(error, "%s: the plan has %d stages, but the profile has %d", path,
                      graph->stages, profile->stages);
    if (!profile_adapt(profile, graph, arena, warnings, error))
        return fail_at(error, "%s does not fit the profile", path);

    *core_mhz = NEW(arena, int, graph->count);
    if (!*core_mhz)
        return fail_memory(error);
    for (int row = 0, op; row < table.rows; row++)
        if (!op_table_take(&table, row, graph, *core_mhz, &op, error) ||
            !check_clock(&table, row, profile_curve(profile, graph->ops[op]), warnings, error))
            return false;
    return op_table_check_complete(graph, *core_mhz, error) || fail_at(error, "%s", path);
}

bool plan_write(const char *path, const struct graph *graph, const int *core_mhz,
                struct error *error)
{
    bool listed = !graph_is_1f1b(graph);
    struct outfile outfile;

    if (!outfile_open(&outfile, path, error))
        return false;
    fprintf(outfile.file, "stage,instruction,microbatch,frequency,%sversion\n",
            listed ? "pipeline_rank,pipeline_order," : "");
    for (int i = 0; i < graph->count; i++) {
        fprintf(outfile.file, "%d,%s,%d,%d,", graph->ops[i].stage, pass_names[graph->ops[i].pass],
                graph->ops[i].microbatch, core_mhz[i]);
        if (listed)
            fprintf(outfile.file, "%d,%d,", graph->rank[i], i - graph->first[graph->rank[i]]);
        fprintf(outfile.file, "%d\n", PLAN_VERSION);
    }
    return outfile_commit(&outfile, error);
}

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
    *trials = (struct trials){graph, NEW(arena, struct trial, runs.count), .count = runs.count};
    if (arena->failed)
        return fail_memory(error);
    if (!op_table_graph(&ops, schedule, arena, graph, error))
        return false;
    for (int i = 0; i < runs.count; i++)
        if (!trial_create(graph, arena, &trials->items[i], error))
            return false;
    return take_ops(&ops, &runs, trials, error) && take_steps(&steps, &runs, trials, error);
}

enum { FRONTIER_VERSION = 1 };

bool frontier_write(const char *path, const struct curve *frontier, struct cost baseline,
                    struct error *error)
{
    struct outfile outfile;

    if (!outfile_open(&outfile, path, error))
        return false;
    fputs("time_s,energy_j,power_w,slowdown,saving,version\n", outfile.file);
    for (const struct point *p = frontier->points; p < frontier->points + frontier->count; p++)
        fprintf(outfile.file, "%.12g,%.12g,%.7g,%.6f,%.6f,%d\n", p->time_s, p->energy_j,
                p->energy_j / p->time_s, p->time_s / baseline.time_s - 1,
                1 - p->energy_j / baseline.energy_j, FRONTIER_VERSION);
    return outfile_commit(&outfile, error);
}
