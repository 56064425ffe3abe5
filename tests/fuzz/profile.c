/* Every point of a profile that is read must be usable, and in order of clock. */
#include "fuzz/fuzz.h"
#include "plan/files/pipeline_files.h"

static void check_curve(const struct curve *curve)
{
    for (const struct point *at = curve->points; at && at < curve->points + curve->count; at++)
        fuzz_require(at->time_s > 0 && at->energy_j > 0 && at->core_mhz > 0 &&
                     (at == curve->points || at->core_mhz < at[-1].core_mhz));
}

void fuzz_file(const char *path)
{
    SCRATCH(arena);
    struct profile profile;
    struct error error;

    if (profile_read(path, &arena, &profile, &error))
        for (int stage = 0; stage < profile.stages; stage++)
            for (int pass = 0; pass < PASS_COUNT; pass++)
                check_curve(&profile.curves[stage][pass]);
}
