/* Every operation of a PyTorch schedule that is read must be found again in its graph. */
#include "fuzz/fuzz.h"

#include "formats/schedule_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCRATCH(arena);
    struct schedule_choice choice = {.name = fuzz_file(data, size)};
    struct graph graph;
    struct error error;

    if (schedule_load(choice, 0, 0, &arena, &graph, &error))
        for (int i = 0; i < graph.count; i++)
            fuzz_require(graph_find(&graph, graph.ops[i]) == i);
    return 0;
}
