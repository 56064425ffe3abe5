#include "plan/files/plan_file.h"

#include "base/file.h"
#include "plan/files/op_columns.h"
#include "plan/schedule.h"

enum { PLAN_VERSION = 1 };

/* How far below a profile's lowest clock a prediction may reach, with a warning. */
#define EXTRAPOLATION 0.05

enum { VERSION = OP_COLUMNS };

static const struct column columns[] = {COLUMNS_OF_OP, COLUMN_VERSION};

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
    struct error fault;

    if (!table_read(path, columns, COUNT_OF(columns), &scratch, &table, error) ||
        !table_check_version(&table, VERSION, PLAN_VERSION, error) ||
        !op_table_graph(&table, schedule, arena, graph, error))
        return false;
    if (graph->stages != profile->stages)
        return refuse(error, "%s: the plan has %d stages, but the profile has %d", path,
                      graph->stages, profile->stages);
    if (!profile_adapt(profile, graph, arena, warnings, error)) {
        error_prefix(error, "%s does not fit the profile", path);
        return false;
    }

    *core_mhz = NEW(arena, int, graph->count);
    if (!*core_mhz)
        return fail_memory(error);
    for (int row = 0, op; row < table.rows; row++)
        if (!op_table_take(&table, row, graph, *core_mhz, &op, error) ||
            !check_clock(&table, row, profile_curve(profile, graph->ops[op]), warnings, error))
            return false;
    return op_table_check_complete(graph, *core_mhz, &fault) ||
           refuse(error, "%s: %s", path, fault.text);
}

bool plan_write(const char *path, const struct graph *graph, const int *core_mhz,
                struct error *error)
{
    bool spelt = !graph_is_1f1b(graph);
    struct draft draft;

    if (!draft_open(&draft, path, error))
        return false;
    fprintf(draft.file, "stage,instruction,microbatch,frequency,%sversion\n",
            spelt ? "pipeline_rank,pipeline_order," : "");
    for (int i = 0; i < graph->count; i++) {
        fprintf(draft.file, "%d,%s,%d,%d,", graph->ops[i].stage, pass_names[graph->ops[i].pass],
                graph->ops[i].microbatch, core_mhz[i]);
        if (spelt)
            fprintf(draft.file, "%d,%d,", graph->rank[i], i - graph->first[graph->rank[i]]);
        fprintf(draft.file, "%d\n", PLAN_VERSION);
    }
    return draft_commit(&draft, error);
}
