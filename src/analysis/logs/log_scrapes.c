/*
 * Scrapes of dcgm-exporter or a similar exporter, saved one after another. They hold no times,
 * unless a sample ends with one or the script has printed the date before a scrape or a line.
 */
#include "analysis/logs/log_forms.h"

#include <ctype.h>
#include <stdlib.h>

#include "analysis/logs/log_heading.h"
#include "analysis/logs/log_series.h"

struct metric {
    char name[128]; /* with its opening brace */
    struct heading heading;
};

struct scrapes {
    struct log_reader *reader;
    struct metric metric;
    bool has_types;    /* without those lines, a scrape ends only where a series comes again */
    struct names seen; /* the boards and the series in this scrape */
};

/* The best metric of a GPU's power in `text`. Its name is empty if there is none. */
static struct metric find_metric(const char *text)
{
    struct metric best = {0}, next = {0};

    for (const char *brace = strchr(text, '{'); brace; brace = strchr(brace + 1, '{')) {
        const char *start = brace;

        while (start > text && (isalnum((unsigned char)start[-1]) || start[-1] == '_'))
            start--;
        if ((start > text && !isspace((unsigned char)start[-1])) ||
            !text_format(next.name, sizeof next.name, "%.*s", (int)(brace + 1 - start), start) ||
            !text_starts_with(brace + strcspn(brace, "}\n"), "} "))
            continue;
        next.heading = heading_read(next.name, false);
        if (next.heading.role == ROLE_POWER && next.heading.of_gpu &&
            (!*best.name || next.heading.rank > best.heading.rank))
            best = next;
    }
    return best;
}

bool log_scrapes_recognise(const struct stream *stream)
{
    const char *text = stream->at;

    return text_starts_with(text, "# TYPE ") || strstr(text, "\n# TYPE ") ||
           (*find_metric(text).name && !strcasestr(text, "time,"));
}

/* Says whether the board has yet to be read in this scrape. */
static bool is_new(struct scrapes *scrapes, const char *series, const char *gpu, bool *fresh)
{
    struct names *seen = &scrapes->seen;
    char key[NAME_MAX_BYTES];

    text_format(key, sizeof key, "%.*s", (int)(strrchr(series, '}') - series), series);
    text_make_printable(key);
    if (!scrapes->has_types && names_find(seen, key) >= 0)
        names_free(seen);

    int known = seen->count;
    *fresh = names_add(seen, gpu) == known;
    return names_add(seen, key) >= 0;
}

static bool take_sample(struct scrapes *scrapes, const char *line, const char *series,
                        struct error *error)
{
    struct log_reader *reader = scrapes->reader;
    const char *labels_end = strrchr(series, '}');
    char gpu[GPU_NAME_SIZE], *rest = NULL, *end;
    double value = labels_end ? strtod(labels_end + 1, &rest) : NAN;
    struct error fault;
    bool fresh;

    series_name_gpu(series, gpu);
    if (!labels_end || rest == labels_end + 1 || !*gpu || reader->stream->cut) {
        error_set(&fault, true, "the sample lacks its value, or a label that names its GPU");
        return log_skip_line(reader, true, &fault, error);
    }
    if (!is_new(scrapes, series, gpu, &fresh))
        return fail_memory(error);

    double time_s = timestamp_of_number(strtod(rest, &end), NULL);
    if (fresh)
        log_take_stamp(reader, line, (size_t)(series - line));
    return !fresh ||
           log_add_power(
               reader, gpu, end > rest && time_s >= 0 && time_s < LATEST_DATE_S ? time_s : NAN,
               value >= 0 ? value * unit_scale(scrapes->metric.heading.unit) : NAN, error);
}

static bool take_line(struct scrapes *scrapes, const char *line, struct error *error)
{
    const char *series = strstr(line, scrapes->metric.name), *type = strstr(line, "# TYPE ");

    if (series && (series == line || isspace((unsigned char)series[-1])))
        return take_sample(scrapes, line, series, error);
    scrapes->has_types |= type != NULL;
    if (type || log_take_stamp(scrapes->reader, line, strlen(line)))
        names_free(&scrapes->seen);
    return true;
}

bool log_scrapes_read(struct log_reader *reader, struct error *error)
{
    struct scrapes scrapes = {reader, .metric = find_metric(reader->stream->at)};
    const char *path = reader->stream->path;
    bool ok =
        *scrapes.metric.name || refuse(error,
                                       "%s: these scrapes have no metric of a GPU's power (add "
                                       "DCGM_FI_DEV_POWER_USAGE to dcgm-exporter's counters)",
                                       path);

    for (char *line; ok && (ok = stream_line(reader->stream, &line, error)) && line;)
        ok = take_line(&scrapes, line, error);
    names_free(&scrapes.seen);
    reader->recording->averaged = scrapes.metric.heading.averaged;
    return ok && (!reader->used_interval || reader->options->interval_s > 0 ||
                  refuse(error,
                         "%s: these scrapes have no times (give the time between them, as "
                         "in --interval 15s)",
                         path));
}
