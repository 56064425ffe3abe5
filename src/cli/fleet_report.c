#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "cli/commands.h"
#include "report/history_report.h"
#include "report/site_parts.h"
#include "site/files/grid_time.h"
#include "site/live/history_recorder.h"
#include "site/live/history_stream.h"
#include "tables/timestamp.h"
#include "tables/zone.h"

#define CONNECT_TIMEOUT_S 3
#define TIMEOUT_S 10
#define DEFAULT_PERIOD_S (7 * DAY_S)
#define PERIOD_MAX_DAYS 400
#define UNSTORED_S (2 * READINGS_SPAN_S) /* the latest time, whose records may be yet to come */

struct settings {
    struct broker_options broker;
    const char *event, *from, *to, *zone, *csv, *jobs_csv, *html;
    double window_s, baseline_w;
    bool pilot, json;
};

static const struct output_form windows_form = {"a table of windows",
                                                "^start,end,verdict,[a-z_,]+,version\n"};
static const struct output_form jobs_form = {"a table of jobs", "^job,pod,[a-z_,]+,version\n"};

static const struct option options[] = {
    {OPTION("event", "TIME", TEXT, event, "the one in force at that time, or with last the latest"),
     .choices = "last"},
    {OPTION("from", "TIME", TEXT, from, "the start of the period (default 7 days before its end)")},
    {OPTION("to", "TIME", TEXT, to, "its end (default now)")},
    {OPTION("window", "S", QUANTITY, window_s, "over which power is judged, such as 5min or 15min"),
     .dimension = SECONDS, .fallback = "1s"},
    {OPTION("baseline", "W", QUANTITY, baseline_w, "in place of the load before each event"),
     .dimension = WATTS},
    {OPTION("zone", "ZONE", TEXT, zone,
            "of all times, such as Europe/Berlin (default this host's)")},
    {OPTION("pilot", NULL, FLAG, pilot, "what --observe recorded, even if the site was also led")},
    OPTIONS_BROKER,
    {OPTION("csv", "FILE", TEXT, csv, "write a row for each window"), .writes = &windows_form},
    {OPTION("jobs-csv", "FILE", TEXT, jobs_csv, "write a row for each job"), .writes = &jobs_form},
    OPTION_HTML,
    OPTION_JSON,
    {0},
};

/* What the options ask for. Each time is NAN if it was left out. */
struct request {
    double now_s, event_s, from_s, to_s;
};

static bool read_time(const char *option, const char *text, double now_s, double *time_s,
                      struct error *error)
{
    struct grid_clock clock = {.now_s = now_s, .written_s = now_s};
    struct error fault;
    double ago_s;

    *time_s = NAN;
    if (text && *text == '-' && quantity_parse(text + 1, SECONDS, &ago_s, &fault))
        *time_s = now_s - ago_s;
    else if (text && !grid_time_read(text, &clock, time_s, &fault))
        return refuse(
            error,
            "--%s \"%.60s\" is not a certain date and time (write 2026-07-01T14:00-07:00, "
            "\"2026-07-01 14:00\", seconds since 1970, now, -2h or -30days)",
            option, text);
    *time_s = floor(*time_s);
    return !(*time_s < 0) || refuse(error, "--%s is before 1970", option);
}

static bool read_request(const struct settings *settings, struct request *request,
                         struct error *error)
{
    bool is_last = settings->event && strcmp(settings->event, "last") == 0;
    double now_s = floor(clock_epoch_s());
    struct zone zone;

    if (settings->event && (settings->from || settings->to))
        return refuse(error, "--event has its own period, so it does not go with --from or --to");
    if (settings->window_s < 1 || settings->window_s != floor(settings->window_s))
        return refuse(error,
                      "--window must be whole seconds, as the history is (write 1s or 15min)");
    if (settings->zone && !zone_find(settings->zone, &zone))
        return refuse(error, "--zone \"%.60s\" is not known (write Europe/Berlin, UTC or +02:00)",
                      settings->zone);
    if (settings->zone)
        setenv("TZ", zone.rule, true);
    tzset();
    request->now_s = now_s;
    if (!read_time("event", is_last ? NULL : settings->event, now_s, &request->event_s, error) ||
        !read_time("from", settings->from, now_s, &request->from_s, error) ||
        !read_time("to", settings->to, now_s, &request->to_s, error))
        return false;
    request->to_s = fmin(request->to_s, now_s);
    if (request->from_s >= request->to_s)
        return refuse(error, "--from must be before --to, and in the past");
    return !(request->to_s - request->from_s > PERIOD_MAX_DAYS * DAY_S) ||
           refuse(error, "the period is over %d days long (report it in parts)", PERIOD_MAX_DAYS);
}

/* Looks further and further back, since a site may have had very many events. */
static bool find_event(const struct limits_history *limits, const struct request *request,
                       struct curtailments *events, struct error *error)
{
    bool is_last = isnan(request->event_s);
    double to_s = is_last ? request->now_s : request->event_s + 1;

    for (long back_s = 1; !events->count && back_s < (is_last ? (long)to_s : 2); back_s *= 16)
        if (!limits_history_events(limits, to_s - (double)back_s, to_s, limits->arena, events,
                                   error))
            return false;
    if (events->count && events->items[events->count - 1].start_s < request->now_s) {
        *events = (struct curtailments){1, &events->items[events->count - 1], false};
        return true;
    }
    if (is_last)
        return refuse(error, "the site's history has no event that has begun");
    return refuse(error, "the site has had no event at %s (--from and --to list its events)",
                  phrase_of_clock(request->event_s).text);
}

/* Another event's time would be judged against the budget, and might seem to have been met. */
static bool stop_at_other_events(const struct limits_history *limits, struct history *history,
                                 struct error *error)
{
    const struct curtailment *own = history->events.items;
    struct curtailments all;

    if (!limits_history_events(limits, history->from_s, history->to_s, limits->arena, &all, error))
        return false;
    for (int i = 0; i < all.count; i++)
        if (all.items[i].end_s <= own->start_s)
            history->from_s = all.items[i].end_s;
        else if (all.items[i].start_s >= own->end_s)
            history->to_s = lesser(history->to_s, all.items[i].start_s);
    return true;
}

/* Unless it is asked for, the time before the history begins is left out. */
static bool choose_period(const struct settings *settings, const struct limits_history *limits,
                          const struct request *request, struct history *history,
                          struct error *error)
{
    double begins_s = limits->items->at_s + 1;

    if (settings->event) {
        if (!find_event(limits, request, &history->events, error))
            return false;

        const struct curtailment *event = history->events.items;
        double margin_s = event_margin_s(event->start_s, lesser(event->end_s, request->now_s));
        history->to_s = lesser(event->end_s + margin_s, request->now_s);
        history->from_s = greater(clamp(begins_s, event->start_s - margin_s, event->start_s),
                                  history->to_s - PERIOD_MAX_DAYS * DAY_S);
        return stop_at_other_events(limits, history, error);
    }
    history->to_s = request->to_s;
    history->from_s = settings->from ? request->from_s : request->to_s - DEFAULT_PERIOD_S;
    if (!settings->from && begins_s < history->to_s)
        history->from_s = greater(history->from_s, begins_s);
    return limits_history_events(limits, history->from_s, history->to_s, limits->arena,
                                 &history->events, error);
}

/* A pilot's records never mix with a leader's, and stand in only where the site was never led. */
static bool read_limits(struct store *store, double until_s, bool *is_pilot,
                        struct record_reader *reader, struct error *error)
{
    struct limits_history *limits = reader->limits, live;

    if (!*is_pilot && !history_stream_read(store, history_subject(store->broker, false, LIMITS_DAY),
                                           reader, error))
        return false;
    if (limits->count && limits->items->at_s < until_s)
        return true;
    live = *limits;
    *limits = (struct limits_history){.arena = live.arena};
    if (!history_stream_read(store, history_subject(store->broker, true, LIMITS_DAY), reader,
                             error))
        return false;
    if (limits->count)
        *is_pilot = true;
    else
        *limits = live;
    return limits->count || fail(error, "site %s has no history%s yet", store->broker->options.site,
                                 *is_pilot ? " of a pilot" : "");
}

static bool read_days(struct store *store, bool is_pilot, struct record_reader *reader,
                      struct error *error)
{
    const struct history *history = reader->history;

    for (long day = (long)(history->first_s / DAY_S); (double)day * DAY_S < history->to_s; day++)
        if (!history_stream_read(store, history_subject(store->broker, is_pilot, day), reader,
                                 error))
            return false;
    return true;
}

/* The last few seconds are not unknown, but only not stored yet. */
static void end_with_records(struct history *history, double now_s)
{
    struct curtailments *events = &history->events;
    double until_s = history->recorded_until_s;
    double last_start_s = events->count ? events->items[events->count - 1].start_s : 0;

    if (until_s >= now_s - UNSTORED_S && until_s > greater(history->from_s, last_start_s))
        history->to_s = until_s;
}

static bool load(const struct settings *settings, const struct request *request,
                 struct record_reader *reader, bool *is_pilot, struct error *error)
{
    struct broker_options reading = settings->broker;
    struct broker broker;
    struct store store = {&broker, .timeout_s = TIMEOUT_S};

    reading.allows_anonymous = true; /* since reading changes nothing */
    if (!broker_open(&broker, &reading, error))
        return false;

    bool ok =
        broker_await(&broker, CONNECT_TIMEOUT_S, error) &&
        read_limits(&store, fmin(request->event_s + 1, request->to_s), is_pilot, reader, error) &&
        choose_period(settings, reader->limits, request, reader->history, error) &&
        history_open(reader->history, error) && read_days(&store, *is_pilot, reader, error);
    store_close(&store);
    broker_close(&broker);
    if (ok)
        end_with_records(reader->history, request->now_s);
    return ok;
}

static bool emit(const struct settings *settings, const struct history_report *report, long damaged,
                 struct error *error)
{
    struct warnings warnings = {0};
    DOCUMENT(document, settings->html, &warnings);
    json_auto_t *result = json_of_history_report(report);

    if (!result)
        return fail_memory(error);
    if (damaged)
        warn(&warnings,
             "%ld record%s of the history could not be read, and what %s held is unknown", damaged,
             plural((double)damaged), damaged == 1 ? "it" : "they");
    describe_history(&document, report->history, result);
    return (!settings->csv || write_windows_csv(settings->csv, report, error)) &&
           (!settings->jobs_csv || write_job_losses_csv(settings->jobs_csv, result, error)) &&
           EMIT_RESULT(&document, settings->json, json_incref(result), error);
}

static bool execute(const struct settings *settings, char **operands __attribute__((unused)),
                    struct error *error)
{
    SCRATCH(arena);
    struct history history = {0};
    struct record_reader reader = {&(struct limits_history){.arena = &arena}, &history, 0};
    struct history_report report = {settings->broker.site, settings->pilot, &history,
                                    settings->window_s, settings->baseline_w};
    struct request request;
    bool ok = read_request(settings, &request, error) &&
              load(settings, &request, &reader, &report.is_pilot, error) &&
              emit(settings, &report, reader.damaged, error);

    history_close(&history);
    return ok;
}

const struct command fleet_report_command = {
    .name = "fleet report",
    .operands = "",
    .summary = "Say whether a site met the grid's events, from its stored history",
    .details = "It gives each event as met, missed or unknown, with its baseline and the energy "
               "shed, and each job's lost work. It needs the broker, but no coordinator. A TIME is "
               "written as in a file of events, or as -2h or -30days for so long ago.",
    .example = "wattshed fleet report --event last --window 5min --html event.html",
    .options = options,
    .settings_size = sizeof(struct settings),
    .execute = execute,
};
