/* The table of `fleet size`. The files that it names are not opened, since they could be any. */
#include "fuzz/fuzz.h"
#include "site/files/mix_file.h"

void fuzz_file(const char *path)
{
    SCRATCH(arena);
    struct path found;
    struct error error;
    struct mix mix;

    if (!mix_read(path, &arena, &mix, &error))
        return;
    for (const struct job_trace *trace = mix.traces; trace < mix.traces + mix.trace_count;
         trace++) {
        fuzz_require(trace->copies > 0 && trace->copies <= mix.copies && trace->gpu_rating_w > 0);
        fuzz_require(mix_locate(path, trace, &found, &error) || error.bad_input);
    }
}
