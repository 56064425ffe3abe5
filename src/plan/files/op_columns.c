#include "plan/files/op_columns.h"

#include <math.h>
#include <stdlib.h>

static struct op op_of_row(const struct table *table, int row)
{
    return (struct op){table_int(table, row, OP_STAGE), table_int(table, row, OP_INSTRUCTION),
                       table_int(table, row, OP_MICROBATCH)};
}

struct place {
    int rank, order, row;
};

static int by_place(const void *a, const void *b)
{
    const struct place *p = a, *q = b;

    if (p->rank != q->rank)
        return COMPARE(p->rank, q->rank);
    return p->order != q->order ? COMPARE(p->order, q->order) : COMPARE(p->row, q->row);
}

static bool sort_places(const struct table *table, struct place *places, struct error *error)
{
    for (int row = 0; row < table->rows; row++) {
        if (isnan(table_value(table, row, OP_RANK) + table_value(table, row, OP_ORDER)))
            return table_refuse(
                table, row, error,
                "pipeline_rank or pipeline_order is missing (fill both in every row)");
        places[row] =
            (struct place){table_int(table, row, OP_RANK), table_int(table, row, OP_ORDER), row};
    }
    qsort(places, (size_t)table->rows, sizeof *places, by_place);
    return true;
}

/* A table of several runs has each place several times over. */
static bool build_spelt_graph(const struct table *table, struct arena *arena, struct graph *graph,
                              struct error *error)
{
    SCRATCH(scratch);
    struct place *places = NEW(&scratch, struct place, table->rows);
    struct op *ops = NEW(&scratch, struct op, table->rows);
    int *first = NEW(&scratch, int, table->rows + 1), ranks = 0, count = 0;

    if (scratch.failed)
        return fail_memory(error);
    if (!sort_places(table, places, error))
        return false;
    for (const struct place *place = places; place < places + table->rows; place++) {
        bool new_rank = place == places || place->rank != place[-1].rank;
        struct op op = op_of_row(table, place->row);

        if (new_rank || place->order != place[-1].order)
            ops[count++] = op;
        else if (!op_equal(op, ops[count - 1]))
            return table_refuse(table, place->row, error,
                                "line %d has the same pipeline_rank and pipeline_order",
                                table->lines[place[-1].row]);
        ranks += new_rank;
        first[ranks] = count;
    }
    if (graph_build(ops, first, ranks, arena, graph, error) && graph_check_complete(graph, error))
        return true;
    error_prefix(error, "%s", table->path);
    return false;
}

bool op_table_graph(const struct table *table, struct schedule_choice choice, struct arena *arena,
                    struct graph *graph, struct error *error)
{
    int stages = 0, microbatches = 0;
    bool spelt = false;

    for (int row = 0; row < table->rows; row++) {
        stages = max_int(stages, table_int(table, row, OP_STAGE) + 1);
        microbatches = max_int(microbatches, table_int(table, row, OP_MICROBATCH) + 1);
        spelt |= !isnan(table_value(table, row, OP_ORDER));
    }
    if (!graph_check_size(stages, microbatches, error)) {
        error_prefix(error, "%s", table->path);
        return false;
    }
    return spelt && !choice.name && !choice.stages_per_rank
               ? build_spelt_graph(table, arena, graph, error)
               : schedule_load(choice, stages, microbatches, arena, graph, error);
}

bool op_table_take(const struct table *table, int row, const struct graph *graph, int *core_mhz,
                   int *op, struct error *error)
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

bool op_table_check_complete(const struct graph *graph, const int *core_mhz, struct error *error)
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
