/* A run folder's events.jsonl. */
#include <math.h>
#include <unistd.h>

#include "analysis/runs/event_file.h"
#include "analysis/runs/run_files.h"
#include "base/file.h"
#include "fuzz/fuzz.h"

void fuzz_file(const char *path)
{
    struct event_totals event_totals = {0};
    struct warnings warnings = {0};
    struct path folder, events;
    struct error error;

    fuzz_require(folder_make_temporary(&folder, &error) &&
                 path_join(&events, folder.text, EVENTS_FILE, &error) &&
                 symlink(path, events.text) == 0);
    if (events_read(folder.text, &event_totals, &warnings, &error))
        fuzz_require(isfinite(event_totals.tokens) &&
                     event_totals.steady.count <= event_totals.tokens);
    folder_remove(folder.text);
}
