#include "site/files/limits_file.h"

#include "base/text.h"
#include "tables/table.h"

enum { NAME, POWER, WITHIN };

static const struct column columns[] = {
    {.name = "name", .aliases = " rack ", .text = true},
    {.name = "power", .aliases = " limit budget ", .dimension = WATTS, .positive = true},
    {.name = "within", .aliases = " parent row ", .text = true, .optional = true},
};

static bool find(const struct limit_list *list, const char *name, int *limit, struct error *error)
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
    if (path && !table_read(path, columns, COUNT_OF(columns), &scratch, &table, error))
        return false;
    list->items = NEW(arena, struct fleet_limit, table.rows + 1);
    if (!list->items || names_add(&list->names, "") != SITE)
        return fail_memory(error);
    list->items[SITE] = (struct fleet_limit){"the site", budget_w, NO_LIMIT};

    for (int row = 0; row < table.rows; row++) {
        int limit = names_add(&list->names, table_text(&table, row, NAME));
        if (limit < 0)
            return fail_memory(error);
        const char *name = list->names.items[limit];
        if (limit <= row)
            return table_refuse(&table, row, error, "\"%.60s\" is listed twice (keep one row)",
                                name);
        list->items[limit] = (struct fleet_limit){CLONE(arena, name, strlen(name) + 1),
                                                  table_value(&table, row, POWER), SITE};
    }
    for (int row = 0; row < table.rows; row++)
        if (!find(list, table_text(&table, row, WITHIN), &list->items[row + 1].parent, error))
            return table_blame(&table, row, error);
    return !arena->failed || fail_memory(error);
}

bool limits_place(struct limit_list *list, const char *rack, const char *row, int *limit,
                  struct error *error)
{
    int outer;

    if (!find(list, *rack ? rack : row, limit, error) || !find(list, row, &outer, error))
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

/* NESTING_MAX stands for that or more. */
static int depth_of(const struct limit_list *list, int limit)
{
    int depth = 0;

    for (; limit != SITE && depth < NESTING_MAX; limit = list->items[limit].parent)
        depth++;
    return depth;
}

bool limits_finish(const struct limit_list *list, struct arena *arena, struct fleet *fleet,
                   struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    int count = list->names.count, *places = NEW(&scratch, int, count);

    fleet->limits = NEW(arena, struct fleet_limit, count);
    if (!places || !fleet->limits)
        return fail_memory(error);
    fleet->limits[SITE] = list->items[SITE];
    fleet->limit_count = 1;
    for (int depth = 1; depth <= NESTING_MAX; depth++)
        for (int i = SITE + 1; i < count; i++) {
            struct fleet_limit limit = list->items[i];
            if (depth_of(list, i) != depth)
                continue;
            if (depth == NESTING_MAX)
                return refuse(error, "%s: \"%.60s\" is within a circle of limits, or over %d deep",
                              list->path, limit.name, NESTING_MAX - 1);
            limit.parent = places[limit.parent];
            places[i] = fleet->limit_count++;
            fleet->limits[places[i]] = limit;
        }

    int unplaced = 0;
    for (struct fleet_job *job = fleet->jobs; job < fleet->jobs + fleet->job_count; job++) {
        job->limit = places[job->limit];
        unplaced += job->limit == SITE;
    }
    if (list->path && unplaced)
        warn(warnings, "%d of the %d jobs name no rack or row, so only the budget holds them",
             unplaced, fleet->job_count);
    return true;
}
