/* Grid events, as a table or as OpenADR's JSON. */
#include <math.h>

#include "fuzz/fuzz.h"
#include "site/files/curtailment_file.h"

void fuzz_file(const char *path)
{
    SCRATCH(arena);
    struct curtailments curtailments;
    struct warnings warnings = {0};
    struct error error;

    if (!curtailments_read(path, 1782900000.25, &arena, &curtailments, &warnings, &error))
        return;
    for (int i = 0; i < curtailments.count; i++) {
        const struct curtailment *item = &curtailments.items[i];

        fuzz_require(isfinite(item->start_s) && item->start_s < item->end_s);
        fuzz_require(isfinite(item->limit_w) && item->limit_w >= 0);
        fuzz_require(i == 0 || item[-1].end_s <= item->start_s);
    }
}
