/* What a rank and its leader tell each other under `run --kernels`. */
#include "fuzz/fuzz.h"
#include "rank/messages.h"

static void check_region_schedule(const struct region_schedule *region_schedule)
{
    static struct region_schedule again;
    json_t *message = message_region_schedule(region_schedule);

    fuzz_require(read_region_schedule(message, &again) &&
                 again.request_count == region_schedule->request_count);
    json_decref(message);
}

void fuzz_file(const char *path)
{
    SCRATCH(arena);
    json_t *message = json_load_file(path, 0, NULL);
    static struct region_schedule region_schedule;
    struct timing timing;

    if (read_region_schedule(message, &region_schedule))
        check_region_schedule(&region_schedule);
    if (read_timing(message, &arena, &timing))
        for (int i = 0; i < timing.count; i++)
            fuzz_require(timing.launches[i].name && timing.launches[i].time_s > 0);
    json_decref(message);
}
