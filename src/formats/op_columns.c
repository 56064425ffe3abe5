#include "formats/op_columns.h"

bool op_table_graph(const struct table *table, struct arena *arena, struct graph *graph,
                    struct error *error)
{
    int stages = 0, microbatches = 0;

    for (int row = 0; row < table->rows; row++) {
        stages = max_int(stages, table_int(table, row, OP_STAGE) + 1);
        microbatches = max_int(microbatches, table_int(table, row, OP_MICROBATCH) + 1);
    }
    if (graph_1f1b(stages, microbatches, arena, graph, error))
        return true;
    error_prefix(error, "%s", table->path);
    return false;
}

bool op_table_take(const struct table *table, int row, const struct graph *graph, int *core_mhz,
                   int *op, struct error *error)
{
    struct op named = {table_int(table, row, OP_STAGE), table_int(table, row, OP_INSTRUCTION),
                       table_int(table, row, OP_MICROBATCH)};

    *op = graph_find(graph, named);
    if (*op < 0)
        return table_refuse(table, row, error,
                            "instruction \"%s\" is not part of 1F1B (write forward or backward)",
                            pass_names[named.pass]);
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
