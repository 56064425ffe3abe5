/* A run folder's ramp.csv. */
#include <unistd.h>

#include "analysis/runs/run_files.h"
#include "analysis/runs/unsmoothed_file.h"
#include "fuzz/fuzz.h"

void fuzz_file(const char *path)
{
    struct unsmoothed found;
    struct path folder, log;
    struct error error;

    fuzz_require(folder_make_temporary(&folder, &error) &&
                 path_join(&log, folder.text, RAMP_FILE, &error) && symlink(path, log.text) == 0);
    if (unsmoothed_read(folder.text, 1, &found, &error))
        fuzz_require(!(found.ramp.rise_w < 0 || found.lost_s < 0));
    folder_remove(folder.text);
}
