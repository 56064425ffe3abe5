/* What a rank and its leader tell each other under `run --kernels`. */
#include "fuzz/fuzz.h"
#include "wire/kernel_messages.h"

static void check_score(const struct score *score)
{
    static struct score again;
    json_t *message = message_score(score);

    fuzz_require(read_score(message, &again) && again.cue_count == score->cue_count);
    json_decref(message);
}

void fuzz_file(const char *path)
{
    SCRATCH(arena);
    json_t *message = json_load_file(path, 0, NULL);
    static struct score score;
    struct timing timing;

    if (read_score(message, &score))
        check_score(&score);
    if (read_timing(message, &arena, &timing))
        for (int i = 0; i < timing.count; i++)
            fuzz_require(timing.launches[i].name && timing.launches[i].time_s > 0);
    json_decref(message);
}
