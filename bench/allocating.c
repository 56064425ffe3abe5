/* usage: bench-allocating BUDGET_W CURVES [LIMITS]. Prints each split's CPU and wall seconds. */
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "site/allocation/allocation.h"
#include "site/files/fleet_files.h"

enum { REPEATS = 9 };

static bool time_splits(char **arguments, struct error *error)
{
    SCRATCH(arena);
    struct fleet_sources sources = {(const char *[]){arguments[1], NULL}, .limits = arguments[2]};
    struct warnings warnings = {0};
    struct fleet fleet;
    bool simulated;

    if (!quantity_parse(arguments[0], WATTS, &sources.budget_w, error) ||
        !fleet_read(&sources, &arena, &fleet, &simulated, &warnings, error))
        return false;
    for (int i = 0; i < REPEATS; i++) {
        SCRATCH(scratch);
        struct allocation allocation;
        double began_s = clock_now_s();
        clock_t began = clock();

        if (!fleet_allocate(&fleet, &scratch, &allocation, error))
            return false;
        printf("%g %g\n", (double)(clock() - began) / CLOCKS_PER_SEC, clock_now_s() - began_s);
    }
    return true;
}

int main(int argc, char **argv)
{
    struct error error = {.text = "expected a budget and a table of curves"};

    if (argc >= 3 && time_splits(argv + 1, &error))
        return 0;
    fprintf(stderr, "%s\n", error.text);
    return 1;
}
