/* The two tables of `calibrate`, parted by a form feed. Those that are read are calibrated. */
#include "fuzz/fuzz.h"

#include <math.h>
#include <string.h>

#include "base/file.h"
#include "formats/trial_files.h"

static bool read_both(const uint8_t *data, size_t ops_size, size_t size, struct arena *arena,
                      struct trials *trials)
{
    struct path folder, ops;
    struct error error;

    fuzz_require(folder_make_temporary(&folder, &error) &&
                 path_join(&ops, folder.text, "ops.csv", &error));
    FILE *file = fopen(ops.text, "w");
    fuzz_require(file && fwrite(data, 1, ops_size, file) == ops_size && fclose(file) == 0);
    bool ok = trials_read(ops.text, fuzz_file(data + ops_size + 1, size - ops_size - 1),
                          (struct schedule_choice){0}, arena, trials, &error);
    folder_remove(folder.text);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCRATCH(arena);
    const uint8_t *parting = memchr(data, '\f', size);
    struct warnings warnings = {0};
    struct trials trials;
    struct clocks clocks;
    struct profile profile;
    struct fit fit;
    struct error error;

    if (parting && read_both(data, (size_t)(parting - data), size, &arena, &trials) &&
        trials_guess_clocks(&trials, &arena, &clocks, &error) &&
        calibrate(&trials, clocks, &arena, &profile, &fit, &warnings, &error))
        fuzz_require(isfinite(profile.idle_w) && isfinite(profile.overhead_s));
    return 0;
}
