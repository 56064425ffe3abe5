#include "plan/files/frontier_file.h"

#include "base/file.h"

enum { FRONTIER_VERSION = 1 };

bool frontier_write(const char *path, const struct curve *frontier, struct cost baseline,
                    struct error *error)
{
    struct draft draft;

    if (!draft_open(&draft, path, error))
        return false;
    fputs("time_s,energy_j,power_w,slowdown,saving,version\n", draft.file);
    for (const struct point *p = frontier->points; p < frontier->points + frontier->count; p++)
        fprintf(draft.file, "%.12g,%.12g,%.7g,%.6f,%.6f,%d\n", p->time_s, p->energy_j,
                p->energy_j / p->time_s, p->time_s / baseline.time_s - 1,
                1 - p->energy_j / baseline.energy_j, FRONTIER_VERSION);
    return draft_commit(&draft, error);
}
