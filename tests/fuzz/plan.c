/* Whatever plan is read for a profile of two stages must predict a step. */
#include <math.h>

#include "fuzz/fuzz.h"
#include "plan/files/pipeline_files.h"
#include "plan/timeline.h"

void fuzz_file(const char *path)
{
    SCRATCH(arena);
    struct point points[] = {{0.05, 18, 1410}, {0.07, 14, 900}};
    struct curve curve = {points, COUNT_OF(points)};
    struct curve curves[2][PASS_COUNT] = {{[FORWARD] = curve, [BACKWARD] = curve},
                                          {[FORWARD] = curve, [BACKWARD] = curve}};
    struct profile profile = {COUNT_OF(curves), curves, .idle_w = 80};
    struct warnings warnings = {0};
    struct timeline timeline;
    struct graph graph;
    struct error error;
    int *core_mhz;

    if (!plan_read(path, (struct schedule_choice){0}, &profile, &arena, &graph, &core_mhz,
                   &warnings, &error))
        return;
    fuzz_require(timeline_create(&graph, &arena, &timeline, &error));

    struct pipeline pipeline = {&graph, &profile, 0.01, .cyclic = graph_is_loop(&graph)};
    struct cost cost = timeline_run(&timeline, &pipeline, core_mhz, NULL);
    fuzz_require(isnormal(cost.time_s) && isnormal(cost.energy_j));
}
