/* A site's racks and rows: a table of `name,power,within`. */
#pragma once

#include "base/names.h"
#include "site/fleet.h"

/* The site, and then the rows of the table. Parents may come after the limits that they hold. */
struct limit_list {
    const char *path; /* NULL for the site alone */
    struct names names;
    struct fleet_limit *items;
};

/* Free `names` even if this fails. */
bool limits_read(const char *path, double budget_w, struct arena *arena, struct limit_list *list,
                 struct error *error);

/* Finds the limit of a job in this rack and row; either may be "". The rack goes into the row. */
bool limits_place(struct limit_list *list, const char *rack, const char *row, int *limit,
                  struct error *error);

/* Gives the limits to a fleet, outermost first, and renumbers those of its jobs. */
bool limits_finish(const struct limit_list *list, struct arena *arena, struct fleet *fleet,
                   struct warnings *warnings, struct error *error);
