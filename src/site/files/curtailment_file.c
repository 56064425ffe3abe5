#include "site/files/curtailment_file.h"

#include <string.h>

#include "site/files/grid_table.h"
#include "site/files/openadr.h"
#include "tables/record.h"
#include "tables/source.h"

enum { FILE_MAX_MIB = 8 };

static const char *skip_space(const char *text)
{
    return text + strspn(text, " \t\n");
}

static bool is_blank(const char *text)
{
    while (record_is_comment(text = skip_space(text)))
        text += strcspn(text, "\n");
    return !*text;
}

/* A table's title may be in brackets too. Events under a stray line get JSON's error. */
static bool is_json(const char *text)
{
    text = skip_space(text);
    return *text == '{' || (*text == '[' && strchr("{[]", *skip_space(text + 1))) ||
           strstr(text, "\"payloads\":");
}

bool curtailments_read(const char *path, double now_s, struct arena *arena,
                       struct curtailments *curtailments, struct warnings *warnings,
                       struct error *error)
{
    SCRATCH(scratch);
    struct claims claims = {.arena = &scratch};
    struct grid_clock clock = {.now_s = now_s};
    char *text;

    if (!source_read_small(path, FILE_MAX_MIB, &scratch, &text, error))
        return false;
    if (!*text)
        warn(warnings,
             "%s: is empty, so no event holds (to change events without a gap, write "
             "another file and rename it)",
             path);

    bool openadr = is_json(text);
    bool ok =
        openadr ? openadr_parse(path, text, &clock, &claims, warnings, error)
                : is_blank(text) || grid_table_parse(path, text, &clock, &claims, warnings, error);
    if (!ok || !claims_settle(&claims, arena, curtailments, error))
        return false;
    curtailments->of_whole_site = openadr && curtailments->count > 0;

    if (clock.took_local)
        warn(warnings,
             "%s: times without a zone are taken as this machine's local time (add Z, or "
             "an offset such as -07:00)",
             path);
    if (curtailments->count > 0 && curtailments->items[curtailments->count - 1].end_s <= now_s)
        warn(warnings, "%s: all of its events have already ended, the last at %s", path,
             grid_date_text(curtailments->items[curtailments->count - 1].end_s).text);
    return true;
}
