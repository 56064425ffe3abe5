#include "plan/op_windows.h"

bool op_windows_create(const struct graph *graph, double transfer_s, double limit_s,
                       struct arena *arena, struct op_windows *windows, struct error *error)
{
    *windows = (struct op_windows){
        .graph = graph,
        .transfer_s = transfer_s,
        .limit_s = limit_s,
        .op_s = NEW(arena, double, graph->count),
        .ready_s = NEW(arena, double, graph->count),
        .due_s = NEW(arena, double, graph->count),
        .finish_s = NEW(arena, double, graph->count),
    };
    return !arena->failed || fail_memory(error);
}

void op_windows_open(struct op_windows *windows, int rank, enum pinning pinning)
{
    const struct graph *graph = windows->graph;
    const double *finish_s = windows->finish_s;
    int first = graph->first[rank], end = graph->first[rank + 1];

    if (pinning == PIN_LATE)
        graph_run_late(graph, windows->op_s, windows->transfer_s, windows->limit_s,
                       windows->finish_s);
    else
        graph_run(graph, windows->op_s, windows->transfer_s, windows->finish_s);

    for (int op = first; op < end; op++) {
        windows->ready_s[op] =
            graph_receives(graph, op) ? finish_s[graph->input[op]] + windows->transfer_s : 0;
        windows->due_s[op] = windows->limit_s;
    }
    for (int op = 0; op < graph->count; op++) {
        int input = graph->input[op];
        if (input >= first && input < end && graph->rank[op] != rank)
            windows->due_s[input] = lesser(windows->due_s[input],
                                           finish_s[op] - windows->op_s[op] - windows->transfer_s);
    }
}
