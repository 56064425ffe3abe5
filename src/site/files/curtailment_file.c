#include "site/files/curtailment_file.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "site/files/openadr.h"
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
    struct grid_limits *limits;
};

static bool read_time(struct reader *reader, int row, int column, double *time_s,
                      struct error *error)
{
    struct error fault;

    return grid_time_read(table_text(&reader->table, row, column), reader->clock, time_s, &fault) ||
           table_refuse(&reader->table, row, error, "%s %s", columns[column].name, fault.text);
}

/* Adds what a row says to a hash. The layout of the file does not count. */
static uint64_t hash_row(uint64_t hash, const struct table *table, int row)
{
    char text[MESSAGE_SIZE];

    text_format(text, sizeof text, "%s,%s,%.17g,%.17g;", table_text(table, row, START),
                table_text(table, row, END), fmax(table_value(table, row, DURATION), 0),
                fmax(table_value(table, row, LIMIT), -1));
    return text_hash(hash, text, strlen(text));
}

static bool add_limit(struct reader *reader, int row, struct grid_limit limit, struct error *error)
{
    return grid_limits_add(reader->limits, limit, error) ||
           table_prefix_error(&reader->table, row, error);
}

static bool read_event(struct reader *reader, int row, struct error *error)
{
    const struct table *table = &reader->table;
    const char *end = table_text(table, row, END);
    double duration_s = table_value(table, row, DURATION);
    struct grid_limit limit = {.end_s = INFINITY, .limit_w = table_value(table, row, LIMIT)};

    reader->clock->event = hash_row(TEXT_HASH_START, table, row);
    if (!read_time(reader, row, START, &limit.start_s, error) ||
        (*end && !read_time(reader, row, END, &limit.end_s, error)))
        return false;
    if (isnan(limit.limit_w))
        return table_refuse(table, row, error, "limit is missing (write 93000 or 93 kW)");
    if (limit.end_s <= limit.start_s)
        return table_refuse(table, row, error,
                            "end \"%.60s\" is not after start \"%.60s\" (write a later time, or "
                            "nothing for until further notice)",
                            end, table_text(table, row, START));
    if (*end && fabs(limit.start_s + duration_s - limit.end_s) >= 1)
        return table_refuse(table, row, error,
                            "end \"%.60s\" does not agree with a duration of %g s (keep one)", end,
                            duration_s);
    if (!*end && !isnan(duration_s))
        limit.end_s = limit.start_s + duration_s;
    return add_limit(reader, row, limit, error);
}

/* A step keeps its origin only while the rows above it stay too, so that all remain in order. */
static bool read_steps(struct reader *reader, struct warnings *warnings, struct error *error)
{
    const struct table *table = &reader->table;
    struct grid_limit step = {.start_s = -INFINITY, .limit_w = NAN};

    reader->clock->event = TEXT_HASH_START;
    for (int row = 0; row < table->rows; row++) {
        reader->clock->event = hash_row(reader->clock->event, table, row);
        if (!read_time(reader, row, TIMESTAMP, &step.end_s, error))
            return false;
        if (step.end_s <= step.start_s)
            return table_refuse(table, row, error,
                                "timestamp \"%.60s\" is not after the one above (put the rows in "
                                "order, one for each time)",
                                table_text(table, row, TIMESTAMP));
        if (!isnan(step.limit_w) && !add_limit(reader, row, step, error))
            return false;
        step = (struct grid_limit){step.end_s, INFINITY, .limit_w = table_value(table, row, LIMIT)};
    }
    if (isnan(step.limit_w))
        return true;
    warn(warnings, "%s: its last limit holds until further notice (end it with an empty limit)",
         table->path);
    return add_limit(reader, table->rows - 1, step, error);
}

/* Reads a table with a row for each event, or for each step of a schedule. Modifies the text. */
static bool parse_table(const char *path, char *text, struct grid_clock *clock,
                        struct grid_limits *limits, struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    struct reader reader = {.clock = clock, .limits = limits};
    const bool *has = reader.table.has;

    if (!table_parse(path, text, columns, GRID_COLUMNS, &scratch, &reader.table, error)) {
        if (!has[START])
            TEXT_APPEND(error->text, ", with end or duration too");
        return false;
    }
    if (has[END] || has[DURATION]) {
        for (int row = 0; row < reader.table.rows; row++)
            if (!read_event(&reader, row, error))
                return false;
        return true;
    }
    if (has[TIMESTAMP])
        return read_steps(&reader, warnings, error);
    return refuse(error,
                  "%s: there is no end or duration column (the header should be start,end,limit or "
                  "start,duration,limit; or timestamp,limit if each row holds until the next)",
                  path);
}

static const char *skip_space(const char *text)
{
    return text + strspn(text, " \t\n");
}

/* A table's title may be in brackets too. Events after a stray line are reported as bad JSON. */
static bool is_json(const char *text)
{
    text = skip_space(text);
    return *text == '{' || (*text == '[' && strchr("{[]", *skip_space(text + 1))) ||
           strstr(text, "\"payloads\":");
}

bool curtailments_are_whole(const char *text)
{
    json_auto_t *json = json_loads(text, 0, NULL);

    return json;
}

bool curtailments_parse(const char *path, char *text, struct grid_clock *clock, struct arena *arena,
                        struct curtailments *curtailments, struct warnings *warnings,
                        struct error *error)
{
    SCRATCH(scratch);
    struct grid_limits limits = {.arena = &scratch};

    clock->text = text_hash(TEXT_HASH_START, text, strlen(text));

    bool openadr = is_json(text);
    bool ok = openadr ? openadr_parse(path, text, clock, &limits, warnings, error)
                      : parse_table(path, text, clock, &limits, warnings, error);
    if (!ok || !grid_limits_resolve(&limits, arena, curtailments, error))
        return false;
    curtailments->of_whole_site = openadr && curtailments->count > 0;

    if (clock->took_local)
        warn(warnings,
             "%s: times without a zone are taken as this machine's local time (add Z, or "
             "an offset such as -07:00)",
             path);

    double end_s = curtailments->count ? curtailments->items[curtailments->count - 1].end_s : NAN;
    if (end_s <= clock->now_s)
        warn(warnings, "%s: all of its events have already ended, the last at %s%s", path,
             grid_date_text(end_s).text,
             json_object_size(clock->origins)
                 ? " (\"now\" is when an event was first written, so give a date to repeat it)"
                 : "");
    return true;
}
