/* The operator's tables: racks and rows, nodes, and jobs' weights and floors. */
#pragma once

#include "site/site.h"

/* The site, and then a table of `name,power,within`, in which a parent may come last. */
struct limit_list {
    const char *path; /* NULL for the site alone */
    struct names names;
    struct fleet_limit *items, *sorted;
    int *sorted_index; /* of each item */
};

/* Free `names` even if this fails. */
bool limits_read(const char *path, double budget_w, struct arena *arena, struct limit_list *list,
                 struct error *error);

/* Finds the limit of a job in this rack and row; either may be "". The rack goes into the row. */
bool limits_place(struct limit_list *list, const char *rack, const char *row, int *limit,
                  struct error *error);

/* Fills `sorted`, outermost first, and `sorted_index`. Refuses a cycle of limits. */
bool limits_sort(struct limit_list *list, struct arena *arena, struct error *error);

struct site_sources {
    const char *nodes;  /* a table of node,safe_share,other_load,rack,row */
    const char *limits; /* or NULL */
    double budget_w, other_w;
};

/* Free `site->names` even if this fails. */
bool site_read(const struct site_sources *sources, struct arena *arena, struct site *site,
               struct warnings *warnings, struct error *error);

/* clang-format off */
#define COLUMNS_OF_TERMS \
    {.name = "job", .aliases = " name job_name job_id ", .text = true}, \
    {.name = "weight", .dimension = NUMBER, .optional = true, .positive = true}, \
    {.name = "floor", .dimension = SHARE, .optional = true}
/* clang-format on */

/* Refuses a weight or a floor that is out of range. Either may be NAN. */
bool check_job_terms(double weight, double floor, struct error *error);

/* A table of job,weight,floor. Modifies the text. Free `terms->names` even if this fails. */
bool job_terms_parse(const char *path, char *text, struct arena *arena, struct job_terms *terms,
                     struct error *error);
