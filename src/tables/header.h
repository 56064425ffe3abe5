/* Finds a table's header among the lines above its data, and learns the layout from it. */
#pragma once

#include "tables/record.h"
#include "tables/table.h"

struct header {
    int width;                            /* cells up to the last named one */
    int position[COLUMNS_MAX];            /* of each wanted column, or -1 */
    const struct unit *unit[COLUMNS_MAX]; /* that its heading names, or NULL */
};

/* On success `splitter` stands after the header and has its delimiter. Errors lack the path. */
bool header_find(struct splitter *splitter, const struct column *columns, int count,
                 struct header *header, struct error *error);

/* Whether a later row is the header again. A unit that has changed makes it no repeat. */
bool header_is_repeated(const struct header *header, const struct column *columns, int count,
                        const struct record *record);

/* If a row holds nothing but units, gives them to the header and returns true. */
bool header_take_units(struct header *header, const struct column *columns, int count,
                       const struct record *record);

/* Whether two names are equal but for letter case, blanks, hyphens and underscores. */
bool names_match(const char *a, const char *b);

/* Whether a name is that of a spreadsheet's last row, such as "Total". */
bool name_sums_up(const char *name);
