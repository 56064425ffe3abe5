/* What the targets for the three tables of `fleet allocate` share. */
#pragma once

#include "fuzz/fuzz.h"
#include "site/allocation/allocation.h"
#include "site/allocation/fleet.h"
#include "site/files/fleet_files.h"

/* Whatever is read is either refused with its shortfall, or split within its limits and floors. */
static inline void fuzz_fleet(const char *curves, const char *terms, const char *limits)
{
    SCRATCH(arena);
    const struct fleet_sources sources = {(const char *[]){curves, NULL}, terms, limits, 4500, 0};
    struct warnings warnings = {0};
    struct shortfall shortfall;
    struct allocation chosen;
    struct fleet fleet;
    struct error error;
    bool simulated;

    if (!fleet_read(&sources, &arena, &fleet, &simulated, &warnings, &error))
        return;
    fuzz_require(shortfall_find(&fleet, 50, &arena, &shortfall, &error));
    if (shortfall.short_w > 0)
        return;
    fuzz_require(fleet_allocate(&fleet, &arena, &chosen, &error) && chosen.weighted >= 0);
    for (int i = 0; i < fleet.limit_count; i++)
        fuzz_require(chosen.loads_w[i] <= fleet.limits[i].power_w * (1 + 1e-9) + 1e-9);
    for (int i = 0; i < fleet.job_count; i++)
        fuzz_require(chosen.power_w[i] >= fleet_job_least_w(&fleet.jobs[i]));
}
