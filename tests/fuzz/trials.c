/* The two tables of `calibrate`, parted by a form feed. Those that are read are calibrated. */
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "fuzz/fuzz.h"
#include "plan/files/pipeline_files.h"
#include "tables/source.h"

static struct path write_table(const char *folder, const char *name, const char *text)
{
    struct path path;
    struct error error;

    fuzz_require(path_join(&path, folder, name, &error));
    FILE *file = fopen(path.text, "w");
    fuzz_require(file && fputs(text, file) >= 0 && fclose(file) == 0);
    return path;
}

static bool read_both(const char *path, struct arena *arena, struct trials *trials)
{
    struct path folder;
    struct error error;
    char *text;

    if (!source_read(path, arena, &text, &error) || !strchr(text, '\f'))
        return false;
    fuzz_require(folder_make_temporary(&folder, &error));
    struct path ops = write_table(folder.text, "ops.csv", strsep(&text, "\f"));
    struct path steps = write_table(folder.text, "steps.csv", text ? text : "");
    bool ok = trials_read(ops.text, steps.text, (struct schedule_choice){0}, arena, trials, &error);
    folder_remove(folder.text);
    return ok;
}

void fuzz_file(const char *path)
{
    SCRATCH(arena);
    struct warnings warnings = {0};
    struct trials trials;
    struct clocks clocks;
    struct profile profile;
    struct fit fit;
    struct error error;

    if (read_both(path, &arena, &trials) && trials_guess_clocks(&trials, &arena, &clocks, &error) &&
        calibrate(&trials, clocks, &arena, &profile, &fit, &warnings, &error))
        fuzz_require(isfinite(profile.idle_w) && isfinite(profile.overhead_s));
}
