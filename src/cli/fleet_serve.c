#include <signal.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "cli/commands.h"
#include "report/site_report.h"
#include "site/files/curtailment_file.h"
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

/* A file that the operator may change while the coordinator runs. */
struct watched_file {
    const char *path; /* may be NULL */
    struct stat seen;
    struct arena arena;       /* holds what was last read from it */
    struct warnings warnings; /* about the file as it now is */
};

struct site_files {
    struct watched_file events, jobs;
    bool knows_other_load;
    struct curtailments curtailments;
    struct job_terms terms;
};

/* A new mode counts as a change. So does a deletion, once, so that reading reports it. */
static bool has_changed(struct watched_file *file)
{
    struct stat now = {.st_size = -1}, seen = file->seen;

    if (!file->path)
        return false;
    stat(file->path, &now);
    file->seen = now;
    return now.st_ino != seen.st_ino || now.st_size != seen.st_size ||
           now.st_ctim.tv_sec != seen.st_ctim.tv_sec || now.st_ctim.tv_nsec != seen.st_ctim.tv_nsec;
}

/* Leaves the file's old memory in `fresh`, to be freed. */
static void swap_memory(struct watched_file *file, struct arena *fresh)
{
    struct arena old = file->arena;

    file->arena = *fresh;
    *fresh = old;
}

/* "Now" in the file is when it was written, so a standby or a restart reads the same times. */
static bool read_events(struct site_files *files, struct error *error)
{
    SCRATCH(fresh);
    struct watched_file *file = &files->events;
    double written_s = (double)file->seen.st_mtim.tv_sec + (double)file->seen.st_mtim.tv_nsec / 1e9;
    struct curtailments curtailments;

    if (!curtailments_read(file->path, written_s, &fresh, &curtailments, &file->warnings, error))
        return false;
    if (curtailments.of_whole_site && !files->knows_other_load)
        return refuse(error,
                      "%s limits the whole site, so say what it draws besides its nodes (write "
                      "--other-load 200kW, or 0)",
                      file->path);
    files->curtailments = curtailments;
    swap_memory(file, &fresh);
    return true;
}

static bool read_jobs(struct site_files *files, struct error *error)
{
    SCRATCH(fresh);
    struct job_terms terms;
    bool ok = job_terms_read(files->jobs.path, &fresh, &terms, error);

    names_free(ok ? &files->terms.names : &terms.names);
    if (ok) {
        files->terms = terms;
        swap_memory(&files->jobs, &fresh);
    }
    return ok;
}

static bool open_files(struct site_files *files, struct error *error)
{
    bool ok = (!has_changed(&files->events) || read_events(files, error)) &&
              (!has_changed(&files->jobs) || read_jobs(files, error));

    print_warnings(&files->events.warnings);
    return ok;
}

/* If the file cannot be read again, what it last said still holds. */
static void refresh(struct site_files *files, struct watched_file *file,
                    bool (*read)(struct site_files *, struct error *))
{
    struct error error;

    if (!has_changed(file))
        return;
    file->warnings.count = 0;
    if (!read(files, &error))
        warn(&file->warnings, "%s; what it said before still holds", error.text);
    print_warnings(&file->warnings);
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
                 const struct warnings *warnings)
{
    static struct site_server server;
    const struct site_server_options wanted = {
        .broker = settings->broker,
        .site = site,
        .terms = &files->terms,
        .curtailments = &files->curtailments,
        .lifetime_s = settings->lifetime_s,
        .ramp_w_per_s = isnan(settings->ramp_w) ? INFINITY : settings->ramp_w / 60,
        .window_s = settings->window_s,
        .observes = settings->observe,
        .say = say_line,
    };
    double until_s = clock_now_s() + fmin(settings->duration_s, INFINITY);
    sigset_t stops = block_stop_signals();
    struct error error;
    bool ok = site_server_open(&server, &wanted, &error);

    while (ok && clock_now_s() < until_s && sigtimedwait(&stops, NULL, &(struct timespec){0}) < 0) {
        refresh(files, &files->events, read_events);
        refresh(files, &files->jobs, read_jobs);
        server.of_files = *warnings;
        warnings_add(&server.of_files, &files->events.warnings);
        warnings_add(&server.of_files, &files->jobs.warnings);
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
    struct site_files files = {.events.path = settings->events,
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
    ok = ok && open_files(&files, &error);

    int status = ok ? serve(settings, &site, &files, &warnings) : complain(&error);
    names_free(&files.terms.names);
    arena_free(&files.events.arena);
    arena_free(&files.jobs.arena);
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
