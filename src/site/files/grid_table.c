#include "site/files/grid_table.h"

#include <math.h>

#include "base/text.h"
#include "tables/table.h"

enum { START, END, DURATION, LIMIT, TIMESTAMP, GRID_COLUMNS };

/* Only a schedule's times are found as both START and TIMESTAMP. */
static const struct column columns[GRID_COLUMNS] = {
    [START] = {"start", " start_time starts begin from timestamp time datetime ", .text = true},
    [END] = {"end", " end_time ends stop finish until to ", .text = true, .optional = true},
    [DURATION] = {"duration", " length ", SECONDS, .optional = true, .positive = true},
    [LIMIT] = {"limit", " power_limit target cap power total ", WATTS, .sparse = true},
    [TIMESTAMP] = {"timestamp", " time datetime ", .text = true, .optional = true},
};

struct reader {
    struct table table;
    struct grid_clock *clock;
    struct claims *claims;
};

static bool read_time(struct reader *reader, int row, int column, double *time_s,
                      struct error *error)
{
    struct error fault;

    return grid_time_read(table_text(&reader->table, row, column), reader->clock, time_s, &fault) ||
           table_refuse(&reader->table, row, error, "%s %s", columns[column].name, fault.text);
}

static bool add_claim(struct reader *reader, int row, struct claim claim, struct error *error)
{
    return claims_add(reader->claims, claim, error) || table_blame(&reader->table, row, error);
}

static bool read_event(struct reader *reader, int row, struct error *error)
{
    const struct table *table = &reader->table;
    const char *end = table_text(table, row, END);
    double duration_s = table_value(table, row, DURATION);
    struct claim claim = {.end_s = INFINITY, .limit_w = table_value(table, row, LIMIT)};

    if (!read_time(reader, row, START, &claim.start_s, error) ||
        (*end && !read_time(reader, row, END, &claim.end_s, error)))
        return false;
    if (isnan(claim.limit_w))
        return table_refuse(table, row, error, "limit is missing (write 93000 or 93 kW)");
    if (claim.end_s <= claim.start_s)
        return table_refuse(table, row, error,
                            "end \"%.60s\" is not after start \"%.60s\" (write a later time, or "
                            "nothing for until further notice)",
                            end, table_text(table, row, START));
    if (*end && fabs(claim.start_s + duration_s - claim.end_s) >= 1)
        return table_refuse(table, row, error,
                            "end \"%.60s\" does not agree with a duration of %g s (keep one)", end,
                            duration_s);
    if (!*end && !isnan(duration_s))
        claim.end_s = claim.start_s + duration_s;
    return add_claim(reader, row, claim, error);
}

static bool read_events(struct reader *reader, struct error *error)
{
    for (int row = 0; row < reader->table.rows; row++)
        if (!read_event(reader, row, error))
            return false;
    return true;
}

static bool read_steps(struct reader *reader, struct warnings *warnings, struct error *error)
{
    const struct table *table = &reader->table;
    struct claim step = {.start_s = -INFINITY, .limit_w = NAN};

    for (int row = 0; row < table->rows; row++) {
        if (!read_time(reader, row, TIMESTAMP, &step.end_s, error))
            return false;
        if (step.end_s <= step.start_s)
            return table_refuse(table, row, error,
                                "timestamp \"%.60s\" is not after the one above (put the rows in "
                                "order, one for each time)",
                                table_text(table, row, TIMESTAMP));
        if (!isnan(step.limit_w) && !add_claim(reader, row, step, error))
            return false;
        step = (struct claim){step.end_s, INFINITY, .limit_w = table_value(table, row, LIMIT)};
    }
    if (isnan(step.limit_w))
        return true;
    warn(warnings, "%s: its last limit holds until further notice (end it with an empty limit)",
         table->path);
    return add_claim(reader, table->rows - 1, step, error);
}

bool grid_table_parse(const char *path, char *text, struct grid_clock *clock, struct claims *claims,
                      struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    struct reader reader = {.clock = clock, .claims = claims};
    const bool *has = reader.table.has;

    if (!table_parse(path, text, columns, GRID_COLUMNS, &scratch, &reader.table, error)) {
        if (!has[START])
            TEXT_APPEND(error->text, ", with end or duration too");
        return false;
    }
    if (has[END] || has[DURATION])
        return read_events(&reader, error);
    if (has[TIMESTAMP])
        return read_steps(&reader, warnings, error);
    return refuse(error,
                  "%s: there is no end or duration column (the header should be start,end,limit or "
                  "start,duration,limit; or timestamp,limit if each row holds until the next)",
                  path);
}
