#include "cli/analyze_traces.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#include "analysis/traces/trace_file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "report/trace_report.h"

enum { TRACED_CLOCKS_MAX = 1024 };

bool trace_list_read(struct trace_list *list, struct stream *stream, struct warnings *warnings,
                     struct error *error)
{
    struct trace *items = reallocarray(list->items, (size_t)list->count + 1, sizeof *items);

    if (!items)
        return fail_memory(error);
    list->items = items;
    return trace_read(stream, &items[list->count++], warnings, error);
}

void trace_list_free(struct trace_list *list)
{
    for (int i = 0; i < list->count; i++)
        trace_free(&list->items[i]);
    free(list->items);
    *list = (struct trace_list){0};
}

/* Each clock goes to an equal run of the traces, so that two do for any number of ranks. */
static bool deal_clocks(const char *clocks, struct trace_list *list, struct error *error)
{
    double core_mhz[TRACED_CLOCKS_MAX];
    int count;

    if (!parse_list("clocks", clocks, MEGAHERTZ, core_mhz, TRACED_CLOCKS_MAX, &count, error))
        return false;
    if (count < 2 || list->count % count != 0)
        return refuse(error,
                      "--clocks \"%.60s\" does not fit %d trace%s (write 1410,1005, and give as "
                      "many traces at each clock, in that order)",
                      clocks, list->count, list->count == 1 ? "" : "s");
    for (int i = 0; i < list->count; i++) {
        list->items[i].core_mhz = core_mhz[i / (list->count / count)];
        if (list->items[i].core_mhz == 0)
            return refuse(error, "--clocks must each be above zero (write 1410,1005)");
    }
    return true;
}

/* Reads "UTC", "+2", "UTC-7", "+0530" or "+05:30". */
static bool parse_zone(const char *text, double *zone_s, struct error *error)
{
    const char *offset = strncasecmp(text, "UTC", 3) == 0 ? text + 3 : text;
    bool one_digit = strlen(offset) == 2;
    struct tm date = {0};
    char padded[16];

    text_format(padded, sizeof padded, "%.1s%s%s", offset, one_digit ? "0" : "",
                offset + (*offset != '\0'));
    const char *end = *text && !*offset ? "" : strptime(padded, "%z", &date);
    *zone_s = (double)date.tm_gmtoff;
    return (end && !*end && fabs(*zone_s) <= 14 * 3600) ||
           refuse(error, "--log-zone \"%.60s\" is not a zone (write UTC, +02:00 or -7)", text);
}

static double local_zone_s(const struct trace *trace)
{
    time_t when = trace->dated ? (time_t)lesser(trace->origin_s, 1e11) : 0;
    struct tm date;

    tzset();
    return localtime_r(&when, &date) ? (double)date.tm_gmtoff : 0;
}

bool analyze_traces(struct trace_list *list, const struct trace_request *request,
                    struct warnings *warnings, struct error *error)
{
    SCRATCH(arena);
    const struct trace_options *options = &request->options;
    struct power_source power = {request->recording, NAN, local_zone_s(list->items),
                                 options->first_kernel_s};
    struct breakdown breakdown;
    struct trace_result result = {&breakdown, request->tariff, request->operands};

    if (!power.recording && (options->log_zone || !isnan(options->first_kernel_s)))
        return refuse(error, "--log-zone and --first-kernel need a power log beside the traces");
    if ((options->clocks && !deal_clocks(options->clocks, list, error)) ||
        (options->log_zone && !parse_zone(options->log_zone, &power.zone_s, error)) ||
        !breakdown_make(list->items, list->count, power.recording ? &power : NULL, &arena,
                        &breakdown, warnings, error) ||
        (request->html && !html_write_traces(request->html, &result, warnings, error)))
        return false;

    print_warnings(warnings);
    if (request->json)
        return print_json(json_of_traces(&result), warnings, error);
    text_print_traces(stdout, &result);
    return true;
}
