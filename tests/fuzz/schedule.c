/* Every operation of a PyTorch schedule that is read must be found again in its graph. */
#include "fuzz/fuzz.h"
#include "plan/files/schedule_file.h"

void fuzz_file(const char *path)
{
    SCRATCH(arena);
    struct schedule_choice choice = {.name = path};
    struct graph graph;
    struct error error;

    if (schedule_load(choice, 0, 0, &arena, &graph, &error))
        for (int i = 0; i < graph.count; i++)
            fuzz_require(graph_find(&graph, graph.ops[i]) == i);
}
