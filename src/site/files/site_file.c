#include "site/files/site_file.h"

#include <math.h>

#include "site/files/fleet_files.h"
#include "site/files/limits_file.h"
#include "site/grant.h"
#include "tables/header.h"
#include "tables/table.h"

enum { NODE, SAFE_SHARE, OTHER_LOAD, RACK, ROW };

static const struct column node_columns[] = {
    {.name = "node", .aliases = " name host hostname ", .text = true},
    {.name = "safe_share", .aliases = " safe share ", .dimension = WATTS},
    {.name = "other_load", .aliases = " other non_gpu non_gpu_load ", .dimension = WATTS},
    {.name = "rack", .text = true, .optional = true},
    {.name = "row", .text = true, .optional = true},
};

enum { JOB, WEIGHT, FLOOR };

static const struct column term_columns[] = {COLUMNS_OF_TERMS};

static bool add_once(struct names *names, const char *name, struct error *error)
{
    int count = names->count, at = names_add(names, name);

    if (at < 0)
        return fail_memory(error);
    return at == count ||
           refuse(error, "\"%.60s\" is listed twice (keep one row)", names->items[at]);
}

static bool take_node(const struct table *table, int row, struct limit_list *limits,
                      struct site *site, struct error *error)
{
    const char *rack = table_text(table, row, RACK), *row_name = table_text(table, row, ROW);
    struct site_node *node = &site->nodes[row];

    if (!add_once(&site->names, table_text(table, row, NODE), error))
        return false;
    if (name_sums_up(table_text(table, row, NODE)))
        return refuse(error, "\"%.70s\" looks like a sum of the nodes (remove the row)",
                      site->names.items[row]);
    if (!is_node_name(table_text(table, row, NODE)))
        return refuse(error, "\"%.70s\" cannot name a node (write its host name)",
                      site->names.items[row]);
    *node = (struct site_node){table_value(table, row, SAFE_SHARE),
                               table_value(table, row, OTHER_LOAD), SITE};
    if (!*rack && !*row_name)
        return true;
    return limits->path ? limits_place(limits, rack, row_name, &node->limit, error)
                        : refuse(error, "racks and rows need their limits (set --limits)");
}

/* Limits are put in order for a fleet's jobs, so each node stands in as one. */
static bool order_limits(const struct limit_list *limits, struct arena *arena, struct site *site,
                         struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    struct fleet fleet = {NEW(&scratch, struct fleet_job, site->names.count),
                          .job_count = site->names.count};
    struct warnings of_jobs = {0};

    if (!fleet.jobs)
        return fail_memory(error);
    for (int node = 0; node < fleet.job_count; node++)
        fleet.jobs[node].limit = site->nodes[node].limit;
    if (!limits_finish(limits, arena, &fleet, &of_jobs, error))
        return false;
    for (int node = 0; node < fleet.job_count; node++)
        site->nodes[node].limit = fleet.jobs[node].limit;
    site->limits = fleet.limits;
    site->limit_count = fleet.limit_count;
    if (of_jobs.count)
        warn(warnings, "some nodes name no rack or row, so only the budget holds them");
    return true;
}

static bool read_nodes(const char *path, struct limit_list *limits, struct arena *arena,
                       struct site *site, struct error *error)
{
    SCRATCH(scratch);
    struct table table;

    if (!table_read(path, node_columns, COUNT_OF(node_columns), &scratch, &table, error))
        return false;
    site->nodes = NEW(arena, struct site_node, table.rows);
    if (!site->nodes)
        return fail_memory(error);
    for (int row = 0; row < table.rows; row++)
        if (!take_node(&table, row, limits, site, error))
            return table_blame(&table, row, error);
    return true;
}

bool site_read(const struct site_sources *sources, struct arena *arena, struct site *site,
               struct warnings *warnings, struct error *error)
{
    struct limit_list limits;

    *site = (struct site){.other_w = sources->other_w};
    bool ok = limits_read(sources->limits, sources->budget_w, arena, &limits, error) &&
              read_nodes(sources->nodes, &limits, arena, site, error) &&
              order_limits(&limits, arena, site, warnings, error) && site_check(site, error);
    names_free(&limits.names);
    return ok;
}

bool job_terms_read(const char *path, struct arena *arena, struct job_terms *terms,
                    struct error *error)
{
    SCRATCH(scratch);
    struct table table;

    *terms = (struct job_terms){0};
    if (!table_read(path, term_columns, COUNT_OF(term_columns), &scratch, &table, error))
        return false;
    terms->items = NEW(arena, struct job_term, table.rows);
    if (!terms->items)
        return fail_memory(error);
    for (int row = 0; row < table.rows; row++) {
        double weight = table_value(&table, row, WEIGHT), floor = table_value(&table, row, FLOOR);

        if (!check_job_terms(weight, floor, error) ||
            !add_once(&terms->names, table_text(&table, row, JOB), error))
            return table_blame(&table, row, error);
        terms->items[row] = (struct job_term){isnan(weight) ? 1 : weight, fmax(floor, 0)};
    }
    return true;
}
