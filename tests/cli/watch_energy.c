/*
 * watch-energy WORLD...   watches the exact energy of several simulated machines' GPUs.
 *
 * Twenty times a second it prints the date and their joules so far, as a line of JSON.
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "sim/engine.h"

enum { WORLDS_MAX = 64 };

#define PERIOD_S 0.05

static double read_energy_j(struct sim_world *world)
{
    double sum_j = 0;

    sim_lock(world);
    sim_advance(world);
    for (int gpu = 0; gpu < world->gpu_count; gpu++)
        sum_j += world->gpus[gpu].energy_j;
    sim_unlock(world);
    return sum_j;
}

int main(int argc, char **argv)
{
    struct sim_world *worlds[WORLDS_MAX] = {0};
    int count = min_int(argc - 1, WORLDS_MAX);

    for (int i = 0; i < count; i++) {
        worlds[i] = sim_open(argv[i + 1]);
        if (!worlds[i])
            return fprintf(stderr, "%s is no simulated machine\n", argv[i + 1]), EXIT_FAILURE;
    }
    for (; !ferror(stdout); clock_sleep(PERIOD_S)) {
        double sum_j = 0;

        for (int i = 0; i < count; i++)
            sum_j += read_energy_j(worlds[i]);
        printf("[%f, %f]\n", clock_epoch_s(), sum_j);
        fflush(stdout);
    }
    return EXIT_SUCCESS;
}
