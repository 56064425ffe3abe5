/* Grid events, as a table, as OpenADR's JSON, or as a page from an OpenADR server. */
#include <math.h>
#include <string.h>

#include "fuzz/fuzz.h"
#include "site/files/curtailment_file.h"
#include "site/live/openadr_pages.h"
#include "tables/source.h"

#define NOW_S 1782900000.25

static void check(const struct curtailments *curtailments)
{
    for (int i = 0; i < curtailments->count; i++) {
        const struct curtailment *item = &curtailments->items[i];

        fuzz_require(isfinite(item->start_s) && item->start_s < item->end_s);
        fuzz_require(isfinite(item->limit_w) && item->limit_w >= 0);
        fuzz_require(i == 0 || item[-1].end_s <= item->start_s);
    }
}

/* The server gives this page for every request. */
static void take_as_page(const char *text)
{
    const struct openadr_choice choice = {NULL, (const char *[]){"GROUP=hall"}, 1,
                                          .finds_targets = true};
    const struct http_answer answer = {200, text, .size = strlen(text)};
    struct openadr_events events;
    struct openadr_pages pages;
    struct error error;
    bool ok = true;

    fuzz_require(openadr_events_open(&events, &error) &&
                 openadr_pages_open(&pages, &choice, &error));
    while (ok && pages.stage != NO_MORE_PAGES)
        ok = openadr_pages_take(&pages, &answer, &error);
    fuzz_require(
        openadr_events_take(&events, &pages.listing, NOW_S, &(struct warnings){0}, &error));
    check(&events.in_force);
    openadr_pages_close(&pages);
    openadr_events_close(&events);
}

void fuzz_file(const char *path)
{
    SCRATCH(arena);
    struct curtailments curtailments;
    struct warnings warnings = {0};
    json_auto_t *origins = json_object();
    struct grid_clock clock = {NOW_S, NOW_S, .origins = origins};
    struct error error;
    char *text;

    if (!source_read(path, &arena, &text, &error))
        return;
    take_as_page(text);
    if (curtailments_parse(path, text, &clock, &arena, &curtailments, &warnings, &error))
        check(&curtailments);
}
