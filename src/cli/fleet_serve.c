#include <signal.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/commands.h"
#include "report/site_report.h"
#include "site/files/curtailment_file.h"
#include "site/files/site_file.h"
#include "site/live/openadr_client.h"
#include "site/live/server.h"
#include "tables/timestamp.h"

struct settings {
    struct site_sources sources;
    struct broker_options broker;
    struct openadr_options openadr;
    struct text_list targets;
    struct prometheus_options prometheus;
    struct meter_terms meter_terms;
    const char *jobs, *events, *ramp, *html;
    double lifetime_s, window_s, duration_s, history_kept_s;
    bool observe, replace_terms, json;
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
    {OPTION("openadr", "URL", TEXT, openadr.oauth.url,
            "an OpenADR 3 server whose events to follow")},
    {OPTION("openadr-credentials", "FILE", TEXT, openadr.oauth.credentials,
            "a line of CLIENT_ID:SECRET")},
    {OPTION("openadr-ca", "FILE", TEXT, openadr.ca,
            "the authorities to trust, in place of the system's")},
    {OPTION("openadr-program", "NAME", TEXT, openadr.choice.program,
            "follow only this program, by name or ID")},
    {OPTION("openadr-target", "NAME", TEXTS, targets,
            "one of this site's targets; TYPE=VALUE for version 3.0")},
    {OPTION("openadr-token-url", "URL", TEXT, openadr.oauth.token_url,
            "where to get tokens, if the server does not say")},
    {OPTION("openadr-scope", "SCOPE", TEXT, openadr.oauth.scope, "to ask for with each token")},
    {OPTION("openadr-poll", "S", QUANTITY, openadr.poll_s, "how often to ask for events"),
     .dimension = SECONDS, .fallback = "30s"},
    {OPTION("prometheus", "URL", TEXT, prometheus.url, "the server that has the meters' readings")},
    {OPTION("prometheus-credentials", "FILE", TEXT, prometheus.credentials,
            "a line of USER:PASSWORD, or a bearer token")},
    {OPTION("prometheus-ca", "FILE", TEXT, prometheus.ca,
            "the authorities to trust, in place of the system's")},
    {OPTION("meter", "QUERY", TEXT, prometheus.site_query,
            "the whole site's watts, to count its other loads by")},
    {OPTION("rack-meters", "QUERY", TEXT, prometheus.racks_query,
            "the same for racks and rows, by a label rack or row")},
    {OPTION("meter-age", "S", QUANTITY, meter_terms.age_s,
            "the longest that a reading lags, or stays the same"),
     .dimension = SECONDS, .fallback = "30s"},
    {OPTION("meter-margin", "P%", QUANTITY, meter_terms.margin,
            "added to the other load that is measured"),
     .dimension = SHARE, .fallback = "10%"},
    {OPTION("ramp", "RATE", TEXT, ramp,
            "the fastest that the target moves, as 1kW/s or 60kW/min; bare watts are per minute")},
    {OPTION("replace-terms", NULL, FLAG, replace_terms,
            "store these terms for the site, even where they are looser")},
    {OPTION("observe", NULL, FLAG, observe, "change nothing, and say what would have been capped")},
    {OPTION("grant-lifetime", "S", QUANTITY, lifetime_s,
            "after which a node falls to its safe share; 1 to 600 s"),
     .dimension = SECONDS, .fallback = "10s"},
    {OPTION("window", "S", QUANTITY, window_s, "over which the budget and events are judged"),
     .dimension = SECONDS, .fallback = "1s"},
    {OPTION("keep-history", "S", QUANTITY, history_kept_s,
            "for fleet report; a longer time that the site has already stays"),
     .dimension = SECONDS, .fallback = "400days"},
    {OPTION("duration", "S", QUANTITY, duration_s, "stop after so long, and not only at a signal"),
     .dimension = SECONDS},
    OPTIONS_BROKER,
    {OPTION("allow-anonymous", NULL, FLAG, broker.allows_anonymous,
            "accept servers beyond loopback that ask for no credentials")},
    OPTION_HTML,
    OPTION_JSON,
    {0},
};

static bool check_openadr(const struct settings *settings, struct error *error)
{
    const struct openadr_options *openadr = &settings->openadr;
    const struct oauth_options *oauth = &openadr->oauth;

    if (!oauth->credentials && (oauth->token_url || oauth->scope))
        return refuse(error, "a token needs credentials (write --openadr-credentials FILE)");
    if (!oauth->url)
        return !(oauth->credentials || openadr->ca || openadr->choice.program ||
                 settings->targets.count) ||
               refuse(error, "--openadr is missing (write --openadr https://HOST/PATH)");
    if (openadr->poll_s < 0.1 || openadr->poll_s > 3600)
        return refuse(error, "--openadr-poll is out of range (write 0.1s to 1h)");
    return !isnan(settings->sources.other_w) ||
           refuse(error, "--openadr limits the whole site, so say what it draws besides its nodes "
                         "(write --other-load 200kW, or 0)");
}

static bool check_settings(const struct settings *settings, struct error *error)
{
    if (isnan(settings->sources.budget_w))
        return refuse(error, "--budget is missing (write --budget 90kW)");
    if (settings->lifetime_s < LIFETIME_MIN_S || settings->lifetime_s > LIFETIME_MAX_S)
        return refuse(error, "--grant-lifetime is out of range (write %d to %d s)", LIFETIME_MIN_S,
                      LIFETIME_MAX_S);
    if (settings->window_s < 0.1)
        return refuse(error, "--window is too short (write 0.1s or more)");
    if (settings->history_kept_s < DAY_S || settings->history_kept_s > 3650 * DAY_S)
        return refuse(error, "--keep-history is out of range (write 24h to 3650days)");
    if (settings->meter_terms.age_s < 2 || settings->meter_terms.age_s > 3600)
        return refuse(error, "--meter-age is out of range (write 2s to 1h)");
    if (settings->observe && settings->replace_terms)
        return refuse(error, "--observe changes nothing, so it does not go with --replace-terms");
    return check_openadr(settings, error);
}

static bool read_ramp(const char *text, double *ramp_w_per_s, struct error *error)
{
    struct error fault;

    *ramp_w_per_s = INFINITY;
    if (text && quantity_parse(text, WATTS, ramp_w_per_s, &fault))
        *ramp_w_per_s /= 60;
    else if (text && !quantity_parse(text, RAMP, ramp_w_per_s, &fault))
        return refuse(error, "--ramp %s", fault.text);
    return *ramp_w_per_s > 0 ||
           refuse(error, "--ramp 0 would never move (leave it out for no limit)");
}

enum { FILE_MAX_MIB = 8 };

struct site_files;

/* A file that the operator may change while the coordinator runs. Its path may be NULL. */
struct site_file {
    struct watched_file watched;
    bool (*take)(struct site_files *, const struct file_reading *, struct warnings *,
                 struct error *);
    enum file_stage least_stage; /* at which a change is taken */
    struct warnings warnings;    /* about the file as it now is */
};

struct site_files {
    struct site_file of_events, of_jobs;
    struct grid_events events;
    struct job_priorities jobs;
    struct openadr_client openadr; /* zero without a server */
};

static bool take_events(struct site_files *files, const struct file_reading *reading,
                        struct warnings *warnings, struct error *error)
{
    return grid_events_take(&files->events, reading, clock_epoch_s(), warnings, error);
}

static bool take_jobs(struct site_files *files, const struct file_reading *reading,
                      struct warnings *warnings __attribute__((unused)), struct error *error)
{
    return job_priorities_take(&files->jobs, reading->text, error);
}

/* A failed download leaves an empty file, which must not keep the site without a coordinator. */
static bool open_file(struct site_files *files, struct site_file *file, struct error *error)
{
    SCRATCH(scratch);
    struct file_reading reading;

    if (!file->watched.path)
        return true;
    watched_file_open(&file->watched);

    bool ok = watched_file_await(&file->watched, &scratch, &reading, error) &&
              file->take(files, &reading, &file->warnings, error);
    if (file->watched.blank)
        warn(&file->warnings, "%s, so it is ignored until it is written", error->text);
    print_warnings(&file->warnings);
    return ok || file->watched.blank;
}

/* If the file cannot be read again, what it last said still holds. */
static void refresh(struct site_files *files, struct site_file *file)
{
    SCRATCH(scratch);
    struct warnings warnings = {0};
    struct file_reading reading;
    struct error error;

    if (!file->watched.path)
        return;
    bool ok = watched_file_poll(&file->watched, clock_now_s(), &scratch, &reading, &error);
    if (ok && reading.stage < file->least_stage)
        return;
    if (!ok || !file->take(files, &reading, &warnings, &error))
        warn(&warnings, "%s; what it said before still holds", error.text);
    if (reading.stage == FILE_GROWING)
        return;
    if (memcmp(&warnings, &file->warnings, sizeof warnings) != 0)
        print_warnings(&warnings);
    file->warnings = warnings;
}

static bool open_openadr(struct site_files *files, const struct settings *settings,
                         struct error *error)
{
    struct openadr_options openadr = settings->openadr;

    openadr.choice.targets = settings->targets.items;
    openadr.choice.target_count = settings->targets.count;
    openadr.say = say_line;
    return !openadr.oauth.url ||
           openadr_client_open(&files->openadr, &openadr, &files->events, error);
}

/* Threads that libnats starts later inherit this. */
static sigset_t block_stop_signals(void)
{
    sigset_t stops;

    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    return stops;
}

/* The terminal comes first, so that a page that fails loses nothing. */
static int report(const struct settings *settings, json_t *site, const struct warnings *warnings)
{
    DOCUMENT(document, settings->html, warnings);
    struct error error = {.text = "out of memory"};

    describe_site(&document, site);
    if (!site ||
        !print_result(&document, settings->json, settings->json ? json_incref(site) : NULL,
                      &error) ||
        !document_write_page(&document, &error))
        return complain(&error);
    return EXIT_DONE;
}

static int serve(const struct settings *settings, const struct site *site, struct site_files *files,
                 double ramp_w_per_s, const struct warnings *warnings)
{
    static struct site_server server;
    const struct site_server_options wanted = {
        .broker = settings->broker,
        .prometheus = settings->prometheus,
        .meter_terms = settings->meter_terms,
        .site = site,
        .jobs = &files->jobs,
        .events = &files->events,
        .lifetime_s = settings->lifetime_s,
        .ramp_w_per_s = ramp_w_per_s,
        .window_s = settings->window_s,
        .history_kept_s = settings->history_kept_s,
        .observes = settings->observe,
        .replaces_terms = settings->replace_terms,
        .say = say_line,
    };
    double until_s = clock_now_s() + fmin(settings->duration_s, INFINITY);
    sigset_t stops = block_stop_signals();
    struct error error;
    bool ok = site_server_open(&server, &wanted, &error);

    while (ok && clock_now_s() < until_s && sigtimedwait(&stops, NULL, &(struct timespec){0}) < 0) {
        refresh(files, &files->of_events);
        refresh(files, &files->of_jobs);
        if (settings->openadr.oauth.url)
            openadr_client_advance(&files->openadr);
        server.of_files = *warnings;
        warnings_add(&server.of_files, &files->openadr.warnings);
        warnings_add(&server.of_files, &files->of_events.warnings);
        warnings_add(&server.of_files, &files->of_jobs.warnings);
        ok = site_server_round(&server, &error);
    }
    bool served = ok && server.compliance_log.sample_count;
    json_auto_t *state = served || (ok && settings->json) ? site_server_status(&server) : NULL;
    struct warnings last = site_server_warnings(&server);

    site_server_close(&server);
    if (!ok)
        return complain(&error);
    if (!served)
        say("this coordinator never led");
    return served || settings->json ? report(settings, state, &last) : EXIT_DONE;
}

static int run(const void *untyped, char **operands)
{
    SCRATCH(arena);
    const struct settings *settings = untyped;
    struct site_sources sources = settings->sources;
    struct site_files files = {
        .of_events = {{settings->events, FILE_MAX_MIB, .is_whole = curtailments_are_whole},
                      take_events,
                      .least_stage = FILE_GROWING},
        .of_jobs = {{settings->jobs, .most_mib = FILE_MAX_MIB},
                    take_jobs,
                    .least_stage = FILE_SETTLED},
    };
    struct warnings warnings = {0};
    struct site site = {0};
    double ramp_w_per_s;
    struct error error;

    job_priorities_open(&files.jobs, settings->jobs);
    sources.nodes = operands[0];
    sources.other_w = fmax(sources.other_w, 0);
    bool ok = check_settings(settings, &error) &&
              read_ramp(settings->ramp, &ramp_w_per_s, &error) &&
              site_read(&sources, &arena, &site, &warnings, &error);
    print_warnings(&warnings);
    ok = ok &&
         grid_events_open(&files.events, settings->events, !isnan(settings->sources.other_w),
                          sources.budget_w, &error) &&
         open_file(&files, &files.of_events, &error) && open_file(&files, &files.of_jobs, &error) &&
         open_openadr(&files, settings, &error);

    int status = ok ? serve(settings, &site, &files, ramp_w_per_s, &warnings) : complain(&error);
    openadr_client_close(&files.openadr);
    job_priorities_close(&files.jobs);
    watched_file_close(&files.of_events.watched);
    watched_file_close(&files.of_jobs.watched);
    grid_events_close(&files.events);
    names_free(&site.names);
    return status;
}

const struct command fleet_serve_command = {
    .name = "fleet serve",
    .operands = "NODES",
    .summary = "Hold a live site to its budget, and follow the grid's events",
    .details = "NODES has node,safe_share,other_load, and may have rack and row. Each node's "
               "wattshedd reports over NATS, and is granted power limits that expire and never add "
               "up to more than the budget. A second coordinator stands by. The site stores its "
               "budget, limits, loads, ramp and events, and no coordinator loosens those terms "
               "without --replace-terms.",
    .example = "wattshed fleet serve nodes.csv --budget 2MW --observe --duration 24h",
    .options = options,
    .operand_count = 1,
    .settings_size = sizeof(struct settings),
    .run = run,
};
