/*
 * Does to a running simulated machine what operators, other users and failing hardware would.
 *
 *     meddle show              each GPU's true state, as a line of JSON
 *     meddle limit GPU WATTS
 *     meddle fault FAULT       as for `simulate --fault`
 *     meddle mend              takes the faults away, though a call that hangs goes on hanging
 *     meddle compute|draw GPU  uses a GPU until its input ends
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sim/engine.h"
#include "sim/setup.h"

static void show(struct sim_world *world, struct sim_gpu *gpu)
{
    sim_refresh(world, gpu);
    printf("{\"uuid\": \"%s\", \"locked_mhz\": %d, \"limit_w\": %g, \"energy_j\": %f, "
           "\"setter_calls\": %ld}\n",
           gpu->uuid, gpu->locked ? world->core_mhz[gpu->clock] : 0, gpu->limit_w, gpu->energy_j,
           gpu->setter_calls);
}

int main(int argc, char **argv)
{
    const char *verb = argc > 1 ? argv[1] : "", *object = argc > 2 ? argv[2] : "0";
    bool draws = strcmp(verb, "draw") == 0, stays = draws || strcmp(verb, "compute") == 0;
    struct sim_world *world = sim_attach();
    struct error error = {.text = "bad usage, or no simulated machine"};
    bool ok = true;

    if (!world)
        return fputs(error.text, stderr), EXIT_FAILURE;
    struct sim_gpu *gpu = &world->gpus[strtoul(object, NULL, 10) % (unsigned)world->gpu_count];

    sim_lock(world);
    if (stays)
        sim_processes_add(&gpu->processes, getpid(), draws);
    else if (strcmp(verb, "limit") == 0 && argc > 3)
        gpu->limit_w = strtod(argv[3], NULL);
    else if (strcmp(verb, "mend") == 0)
        world->fault_count = 0;
    else if (strcmp(verb, "show") == 0)
        for (int i = 0; i < world->gpu_count; i++)
            show(world, &world->gpus[i]);
    else
        ok = strcmp(verb, "fault") == 0 && sim_add_fault(world, object, &error);
    sim_unlock(world);

    if (!ok)
        return fputs(error.text, stderr), EXIT_FAILURE;
    if (stays && puts("ready") >= 0 && fflush(stdout) == 0)
        while (getchar() != EOF)
            continue;
    return EXIT_SUCCESS;
}
