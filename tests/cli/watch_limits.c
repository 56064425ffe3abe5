/*
 * watch-limits WORLD...   watches the power limits of several simulated machines.
 *
 * Whenever they change it prints the time and each machine's sum, as a line of JSON. It locks all
 * the machines while it reads them, so each line is of one moment.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "sim/world.h"

enum { WORLDS_MAX = 64 };

#define PERIOD_S 0.004

static void read_limits(struct sim_world *const *worlds, int count, int *sums_w)
{
    for (int i = 0; i < count; i++) {
        sim_lock(worlds[i]);
        sums_w[i] = 0;
        for (int gpu = 0; gpu < worlds[i]->gpu_count; gpu++)
            sums_w[i] += (int)worlds[i]->gpus[gpu].limit_w;
    }
    for (int i = 0; i < count; i++)
        sim_unlock(worlds[i]);
}

int main(int argc, char **argv)
{
    struct sim_world *worlds[WORLDS_MAX] = {0};
    int count = min_int(argc - 1, WORLDS_MAX), sums_w[WORLDS_MAX] = {0}, last_w[WORLDS_MAX] = {0};

    for (int i = 0; i < count; i++) {
        worlds[i] = sim_open(argv[i + 1]);
        if (!worlds[i])
            return fprintf(stderr, "%s is no simulated machine\n", argv[i + 1]), EXIT_FAILURE;
    }
    for (; !ferror(stdout); clock_sleep(PERIOD_S)) {
        read_limits(worlds, count, sums_w);
        if (memcmp(sums_w, last_w, sizeof sums_w) == 0)
            continue;
        memcpy(last_w, sums_w, sizeof sums_w);
        printf("[%f", clock_now_s());
        for (int i = 0; i < count; i++)
            printf(", %d", sums_w[i]);
        puts("]");
        fflush(stdout);
    }
    return EXIT_SUCCESS;
}
