/* Grid events, as a table or as OpenADR's JSON. */
#include <math.h>

#include "fuzz/fuzz.h"
#include "site/files/curtailment_file.h"
#include "tables/source.h"

void fuzz_file(const char *path)
{
    SCRATCH(arena);
    struct curtailments curtailments;
    struct warnings warnings = {0};
    json_auto_t *origins = json_object();
    struct grid_clock clock = {1782900000.25, 1782900000.25, .origins = origins};
    struct error error;
    char *text;

    if (!source_read(path, &arena, &text, &error) ||
        !curtailments_parse(path, text, &clock, &arena, &curtailments, &warnings, &error))
        return;
    for (int i = 0; i < curtailments.count; i++) {
        const struct curtailment *item = &curtailments.items[i];

        fuzz_require(isfinite(item->start_s) && item->start_s < item->end_s);
        fuzz_require(isfinite(item->limit_w) && item->limit_w >= 0);
        fuzz_require(i == 0 || item[-1].end_s <= item->start_s);
    }
}
