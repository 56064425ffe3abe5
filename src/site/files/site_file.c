#include "site/files/site_file.h"

#include <math.h>

#include "base/text.h"
#include "site/grant.h"
#include "tables/table.h"

enum { NAME, POWER, WITHIN };

static const struct column limit_columns[] = {
    {.name = "name", .aliases = " rack ", .text = true},
    {.name = "power", .aliases = " limit budget ", .dimension = WATTS, .positive = true},
    {.name = "within", .aliases = " parent row ", .text = true, .optional = true},
};

static bool add_once(struct names *names, const char *name, struct error *error)
{
    int count = names->count, at = names_add(names, name);

    if (at < 0)
        return fail_memory(error);
    return at == count ||
           refuse(error, "\"%.60s\" is listed twice (keep one row)", names->items[at]);
}

static bool find_limit(const struct limit_list *list, const char *name, int *limit,
                       struct error *error)
{
    char printable[NAME_MAX_BYTES + 1];

    TEXT_COPY(printable, name);
    text_make_printable(printable);
    *limit = names_find(&list->names, printable);
    return *limit >= 0 || refuse(error, "\"%.60s\" is not among the limits in %s (add its power)",
                                 printable, list->path);
}

bool limits_read(const char *path, double budget_w, struct arena *arena, struct limit_list *list,
                 struct error *error)
{
    SCRATCH(scratch);
    struct table table = {0};

    *list = (struct limit_list){.path = path};
    if (path && !table_read(path, limit_columns, COUNT_OF(limit_columns), &scratch, &table, error))
        return false;
    list->items = NEW(arena, struct fleet_limit, table.rows + 1);
    if (!list->items || names_add(&list->names, "") != SITE)
        return fail_memory(error);
    list->items[SITE] = (struct fleet_limit){"the site", budget_w, NO_LIMIT};

    for (int row = 0; row < table.rows; row++) {
        if (!add_once(&list->names, table_text(&table, row, NAME), error))
            return table_prefix_error(&table, row, error);
        const char *name = list->names.items[row + 1];

        list->items[row + 1] = (struct fleet_limit){CLONE(arena, name, strlen(name) + 1),
                                                    table_value(&table, row, POWER), SITE};
    }
    for (int row = 0; row < table.rows; row++)
        if (!find_limit(list, table_text(&table, row, WITHIN), &list->items[row + 1].parent, error))
            return table_prefix_error(&table, row, error);
    return !arena->failed || fail_memory(error);
}

bool limits_place(struct limit_list *list, const char *rack, const char *row, int *limit,
                  struct error *error)
{
    int outer;

    if (!find_limit(list, *rack ? rack : row, limit, error) ||
        !find_limit(list, row, &outer, error))
        return false;
    if (outer == SITE || outer == *limit)
        return true;

    struct fleet_limit *inner = &list->items[*limit];
    if (inner->parent != SITE && inner->parent != outer)
        return refuse(error, "\"%.60s\" is within \"%.60s\", and cannot be within \"%.60s\" too",
                      inner->name, list->items[inner->parent].name, list->items[outer].name);
    inner->parent = outer;
    return true;
}

/* Returns at most NESTING_MAX, also for a cycle. */
static int depth_of(const struct limit_list *list, int limit)
{
    int depth = 0;

    for (; limit != SITE && depth < NESTING_MAX; limit = list->items[limit].parent)
        depth++;
    return depth;
}

bool limits_sort(struct limit_list *list, struct arena *arena, struct error *error)
{
    int count = list->names.count, sorted = 1;

    list->sorted = CLONE(arena, list->items, count);
    list->sorted_index = NEW(arena, int, count);
    if (arena->failed)
        return fail_memory(error);
    for (int depth = 1; depth <= NESTING_MAX; depth++)
        for (int i = SITE + 1; i < count; i++) {
            struct fleet_limit limit = list->items[i];
            if (depth_of(list, i) != depth)
                continue;
            if (depth == NESTING_MAX)
                return refuse(error, "%s: \"%.60s\" is in a cycle of limits, or over %d deep",
                              list->path, limit.name, NESTING_MAX - 1);
            limit.parent = list->sorted_index[limit.parent];
            list->sorted_index[i] = sorted;
            list->sorted[sorted++] = limit;
        }
    return true;
}

enum { NODE, SAFE_SHARE, OTHER_LOAD, RACK, ROW };

static const struct column node_columns[] = {
    {.name = "node", .aliases = " name host hostname ", .text = true},
    {.name = "safe_share", .aliases = " safe share ", .dimension = WATTS},
    {.name = "other_load", .aliases = " other non_gpu non_gpu_load ", .dimension = WATTS},
    {.name = "rack", .text = true, .optional = true},
    {.name = "row", .text = true, .optional = true},
};

#define LEAST_WEIGHT 1e-9

enum { JOB, WEIGHT, FLOOR };

static const struct column term_columns[] = {COLUMNS_OF_TERMS};

static bool take_node(const struct table *table, int row, struct limit_list *limits,
                      struct site *site, struct error *error)
{
    const char *rack = table_text(table, row, RACK), *row_name = table_text(table, row, ROW);
    struct site_node *node = &site->nodes[row];

    if (!add_once(&site->names, table_text(table, row, NODE), error))
        return false;
    if (name_is_total(table_text(table, row, NODE)))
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

static void give_limits(const struct limit_list *limits, struct site *site,
                        struct warnings *warnings)
{
    site->limits = limits->sorted;
    site->limit_count = limits->names.count;
    for (struct site_node *node = site->nodes; node < site->nodes + site->names.count; node++) {
        node->limit = limits->sorted_index[node->limit];
        if (limits->path && node->limit == SITE)
            warn(warnings, "some nodes name no rack or row, so only the budget holds them");
    }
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
            return table_prefix_error(&table, row, error);
    return true;
}

bool site_read(const struct site_sources *sources, struct arena *arena, struct site *site,
               struct warnings *warnings, struct error *error)
{
    struct limit_list limits;

    *site = (struct site){.other_w = sources->other_w};
    bool ok = limits_read(sources->limits, sources->budget_w, arena, &limits, error) &&
              read_nodes(sources->nodes, &limits, arena, site, error) &&
              limits_sort(&limits, arena, error);
    if (ok)
        give_limits(&limits, site, warnings);
    names_free(&limits.names);
    return ok && site_check(site, error);
}

bool check_job_terms(double weight, double floor, struct error *error)
{
    if (floor > 1)
        return refuse(error, "floor %g%% is more than the job's best (write 0%% to 100%%)",
                      100 * floor);
    return !(weight < LEAST_WEIGHT) ||
           refuse(error, "weight %g is too small (write %g or more)", weight, LEAST_WEIGHT);
}

bool job_terms_parse(const char *path, char *text, struct arena *arena, struct job_terms *terms,
                     struct error *error)
{
    SCRATCH(scratch);
    struct table table;

    *terms = (struct job_terms){0};
    if (!table_parse(path, text, term_columns, COUNT_OF(term_columns), &scratch, &table, error))
        return false;
    terms->items = NEW(arena, struct job_term, table.rows);
    if (arena->failed)
        return fail_memory(error);
    for (int row = 0; row < table.rows; row++) {
        double weight = table_value(&table, row, WEIGHT), floor = table_value(&table, row, FLOOR);

        if (!check_job_terms(weight, floor, error) ||
            !add_once(&terms->names, table_text(&table, row, JOB), error))
            return table_prefix_error(&table, row, error);
        terms->items[row] = (struct job_term){isnan(weight) ? 1 : weight, fmax(floor, 0)};
    }
    return true;
}
