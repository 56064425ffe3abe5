#include <math.h>
#include <signal.h>

#include "base/clock.h"
#include "base/file.h"
#include "cli/bulletin.h"
#include "cli/site_options.h"
#include "site/files/site_file.h"
#include "site/live/server.h"

struct settings {
    struct site_sources sources;
    struct broker_options broker;
    const char *jobs, *events, *html;
    double ramp_w, lifetime_s, window_s, duration_s;
    bool observe, json;
};

static const struct option options[] = {
    {OPTION("budget", "W", QUANTITY, sources.budget_w, "for the site, with all its other loads"),
     .dimension = WATTS},
    {OPTION("other-load", "W", QUANTITY, sources.other_w, "what is in no node, such as cooling"),
     .dimension = WATTS},
    {OPTION("limits", "FILE", TEXT, sources.limits,
            "racks and rows: a table of name,power,within")},
    {OPTION("jobs", "FILE", TEXT, jobs, "a table of job,weight,floor, which may change")},
    {OPTION("events", "FILE", TEXT, events,
            "a grid's schedule or OpenADR 3 JSON, which may change")},
    {OPTION("ramp", "W", QUANTITY, ramp_w, "the most by which the target moves in a minute"),
     .dimension = WATTS},
    {OPTION("observe", NULL, FLAG, observe, "change nothing, and say what would have been capped")},
    {OPTION("grant-lifetime", "S", QUANTITY, lifetime_s,
            "after which a node falls to its safe share; 1 to 600 s"),
     .dimension = SECONDS, .fallback = "10s"},
    {OPTION("window", "S", QUANTITY, window_s, "over which the budget and events are judged"),
     .dimension = SECONDS, .fallback = "1s"},
    {OPTION("duration", "S", QUANTITY, duration_s, "stop after so long, and not only at a signal"),
     .dimension = SECONDS},
    OPTIONS_BROKER,
    OPTION_HTML,
    OPTION_JSON,
    {0},
};

static bool check_settings(const struct settings *settings, char **operands, struct error *error)
{
    const char *html = settings->html;

    if (isnan(settings->sources.budget_w))
        return refuse(error, "--budget is missing (write --budget 90kW)");
    if (settings->lifetime_s < LIFETIME_MIN_S || settings->lifetime_s > LIFETIME_MAX_S)
        return refuse(error, "--grant-lifetime is out of range (write %d to %d s)", LIFETIME_MIN_S,
                      LIFETIME_MAX_S);
    if (settings->window_s < 0.1)
        return refuse(error, "--window is too short (write 0.1s or more)");
    if (settings->ramp_w == 0)
        return refuse(error, "--ramp 0 would never move (leave it out for no limit)");
    return !html ||
           (check_not_input(html, operands, error) && check_not_same(html, settings->jobs, error) &&
            check_not_same(html, settings->events, error) &&
            check_not_same(html, settings->sources.limits, error) &&
            file_check_writable(html, error));
}

/* Threads that libnats starts later inherit this. */
static sigset_t block_stops(void)
{
    sigset_t stops;

    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    return stops;
}

static int serve(const struct settings *settings, const struct site *site,
                 struct bulletin *bulletin, const struct warnings *warnings)
{
    static struct dispatch dispatch;
    const struct dispatch_options wanted = {
        .broker = settings->broker,
        .site = site,
        .terms = &bulletin->terms,
        .curtailments = &bulletin->curtailments,
        .lifetime_s = settings->lifetime_s,
        .ramp_w_per_s = isnan(settings->ramp_w) ? INFINITY : settings->ramp_w / 60,
        .window_s = settings->window_s,
        .observes = settings->observe,
        .say = say_line,
    };
    double until_s = clock_now_s() + fmin(settings->duration_s, INFINITY);
    sigset_t stops = block_stops();
    struct error error;
    bool ok = dispatch_open(&dispatch, &wanted, &error);

    while (ok && clock_now_s() < until_s && sigtimedwait(&stops, NULL, &(struct timespec){0}) < 0) {
        bulletin_refresh(bulletin);
        dispatch.of_files = *warnings;
        bulletin_add_warnings(bulletin, &dispatch.of_files);
        ok = dispatch_turn(&dispatch, &error);
    }
    bool served = ok && dispatch.compliance_log.sample_count;
    json_t *state = served || (ok && settings->json) ? dispatch_describe(&dispatch) : NULL;

    struct warnings last = dispatch_warnings(&dispatch);

    dispatch_close(&dispatch);
    if (ok && !served)
        say("this coordinator never led");
    if (!ok)
        return complain(&error);
    return served || settings->json ? report_site(state, settings->json, settings->html, &last)
                                    : EXIT_DONE;
}

static int run(const void *untyped, char **operands)
{
    SCRATCH(arena);
    const struct settings *settings = untyped;
    struct site_sources sources = settings->sources;
    struct bulletin bulletin = {.events.path = settings->events,
                                .jobs.path = settings->jobs,
                                .knows_other_load = !isnan(sources.other_w)};
    struct warnings warnings = {0};
    struct site site = {0};
    struct error error;

    sources.nodes = operands[0];
    sources.other_w = fmax(sources.other_w, 0);
    bool ok = check_settings(settings, operands, &error) &&
              site_read(&sources, &arena, &site, &warnings, &error);
    print_warnings(&warnings);
    ok = ok && bulletin_open(&bulletin, &error);

    int status = ok ? serve(settings, &site, &bulletin, &warnings) : complain(&error);
    bulletin_close(&bulletin);
    names_free(&site.names);
    return status;
}

const struct command fleet_serve_command = {
    .name = "fleet serve",
    .operands = "NODES",
    .summary = "Hold a live site to its budget, and follow the grid's events",
    .details = "NODES has node,safe_share,other_load, and may have rack and row. Each node's "
               "wattshedd reports over NATS, and is granted power limits that expire and never add "
               "up to more than the budget. A second coordinator with the same options stands by.",
    .example = "wattshed fleet serve nodes.csv --budget 2MW --observe --duration 24h",
    .options = options,
    .operand_count = 1,
    .settings_size = sizeof(struct settings),
    .run = run,
};
