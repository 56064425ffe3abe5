#include "site/live/server.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/phrase.h"
#include "base/text.h"
#include "site/live/site_messages.h"
#include "site/live/status.h"

#define ROUND_S 0.1
#define STORE_TIMEOUT 0.1   /* of a grant's lifetime */
#define REVISIONS_PER_S 100 /* far more than any leader writes */

#define RECORD_KEY "mandate"
#define TERMS_KEY "terms"

enum { REQUESTS_PER_ROUND = 4, BACKLOG_MAX = 1 << 17 };

/* A target that was found without the stored terms is no place to ramp from. */
static void follow_terms(struct site_server *server)
{
    const struct site_terms *terms = &server->terms;
    struct target_ramp *ramp = &server->ramp;

    ramp->budget_w = terms->site.limits[SITE].power_w;
    ramp->ramp_w_per_s = server->coordinator.ramp_w_per_s = terms->ramp_w_per_s;
    ramp->target_w = lesser(ramp->target_w, ramp->budget_w);
    if (!server->inherited)
        ramp->at_s = 0;
}

/* A standby follows the stored terms all along, so that it says early if its own differ. */
static bool load_terms(struct site_server *server, bool takes_over, struct error *error)
{
    json_auto_t *json = NULL;
    long revision;

    if (!store_get(&server->store, TERMS_KEY, &json, &revision, error))
        return false;
    if (server->coordinator.role != LEADING &&
        (takes_over || !server->inherited || revision != server->terms_revision)) {
        server->follows_terms = site_terms_inherit(
            &server->terms, revision && !json ? json_null() : json, clock_epoch_s(), error);
        if (!server->follows_terms)
            return false;
        follow_terms(server);
        server->inherited = true;
    }
    server->terms_revision = revision;
    server->unwritten |= takes_over;
    return true;
}

static bool load_record(void *self, struct leader_record *record, bool with_bounds,
                        struct error *error)
{
    struct site_server *server = self;
    json_auto_t *json = NULL;
    long revision;

    if (!load_terms(server, with_bounds, error) ||
        !store_get(&server->store, RECORD_KEY, &json, &revision, error) ||
        !read_leader_record(json, revision, with_bounds ? server->options.site : NULL, record,
                            error))
        return false;
    for (int i = 0; server->terms.replaces && i < server->options.site->limit_count; i++)
        record->handover.meters[i] = (struct meter_record){0};
    if (revision == 0)
        record->origin = llround(REVISIONS_PER_S * clock_epoch_s());
    return true;
}

/*
 * The terms are written after the record, so only by a leader. Nobody leads until that succeeds,
 * which proves that the terms it inherited were the latest.
 */
static bool store_record(void *self, struct leader_record *record, struct error *error)
{
    struct site_server *server = self;
    struct site_terms *terms = &server->terms;

    if (!store_put(&server->store, RECORD_KEY, json_of_leader_record(record, server->options.site),
                   &record->revision, error))
        return false;
    if ((server->unwritten || terms->events->changed || terms->jobs->changed) &&
        !store_put(&server->store, TERMS_KEY, json_of_site_terms(terms, clock_epoch_s()),
                   &server->terms_revision, error))
        return false;
    server->unwritten = terms->events->changed = terms->jobs->changed = terms->replaces = false;
    return true;
}

static const struct target_ramp *step_target(void *self)
{
    struct site_server *server = self;

    target_ramp_step(&server->ramp, &server->terms.events->in_force, clock_epoch_s());
    return &server->ramp;
}

static double own_time_s(void *self)
{
    (void)self;
    return clock_now_s();
}

static void send_grant(void *self, int node, const struct grant *grant)
{
    struct site_server *server = self;

    broker_publish(&server->broker, TOPIC_GRANT, server->options.site->names.items[node],
                   message_grant(grant));
}

bool site_server_open(struct site_server *server, const struct site_server_options *options,
                      struct error *error)
{
    uint32_t name;

    if (getrandom(&name, sizeof name, 0) != sizeof name)
        return fail(error, "cannot get a random identifier for this coordinator");
    *server = (struct site_server){
        .options = *options,
        .store = {&server->broker, .timeout_s = STORE_TIMEOUT * options->lifetime_s},
        .terms = {options->site, options->ramp_w_per_s, options->events, options->jobs,
                  .replaces = options->replaces_terms},
        .coordinator = {&server->terms.site, &options->jobs->in_force, options->lifetime_s,
                        .role = options->observes ? OBSERVING : STANDING_BY,
                        .others.terms = options->meter_terms},
        .election = {&server->coordinator,
                     {server, own_time_s, step_target, load_record, store_record, send_grant},
                     .self = 1 + (long)name},
        .compliance_log.window_s = options->window_s,
    };
    server->role = server->coordinator.role;
    server->heard_s = clock_now_s() + REPORT_DELAY_S;
    site_terms_open(&server->terms);
    follow_terms(server);
    if (!coordinator_open(&server->coordinator, error) ||
        !election_open(&server->election, error) ||
        !prometheus_open(&server->prometheus, &options->prometheus, options->site, error) ||
        !broker_open(&server->broker, &server->options.broker, error))
        return false;
    server->reports = broker_listen(&server->broker, TOPIC_REPORT, ">");
    server->requests = broker_listen(&server->broker, TOPIC_STATUS, NULL);
    server->writer =
        history_writer_start(&options->broker, options->observes, options->history_kept_s, error);
    server->recorder = (struct history_recorder){history_writer_add, .self = server->writer};
    return server->writer;
}

void site_server_close(struct site_server *server)
{
    if (server->broker.connection)
        election_end(&server->election);
    history_recorder_flush(&server->recorder);
    if (!history_writer_stop(server->writer))
        server->options.say("the last of the history could not be stored");
    store_close(&server->store);
    broker_close(&server->broker);
    prometheus_close(&server->prometheus);
    coordinator_close(&server->coordinator);
    site_terms_close(&server->terms);
}

/* Logs a warning once, and keeps it for status requests. */
static void warn_once(struct site_server *server, const char *text)
{
    struct warnings *warnings = &server->warnings;
    int said = warnings->count;

    warn(warnings, "%s", text);
    if (warnings->count > said)
        server->options.say(warnings->text[said]);
}

/* A report's node is the one in its subject, which the broker's permissions can vouch for. */
static void receive_report(struct site_server *server, struct delivery *delivery)
{
    int node = names_find(&server->options.site->names, delivery->node);
    const char *fault = NULL;
    struct node_report report;

    if (node < 0 || node_is_retired(&server->terms.site.nodes[node]))
        fault = "has no share in the table of nodes, so it is neither counted nor granted";
    else if (message_is_newer(delivery->message))
        fault = "has a newer wattshedd (update this coordinator)";
    else if (!read_report(delivery->message, &report))
        fault = "sends malformed reports";
    else
        coordinator_receive(&server->coordinator, node, &report, clock_now_s());
    if (fault)
        warn_once(server, phrase_format("%.70s %s", delivery->node, fault).text);
    json_decref(delivery->message);
}

/* Also takes the backlog from a long round, which would otherwise only grow staler. */
static void receive_reports(struct site_server *server)
{
    double until_s = clock_now_s() + ROUND_S;
    struct delivery delivery;

    for (int received = 0;
         received < BACKLOG_MAX &&
         broker_receive(&server->broker, server->reports, until_s - clock_now_s(), &delivery);
         received++)
        receive_report(server, &delivery);
}

json_t *site_server_status(const struct site_server *server)
{
    return json_of_site(server->options.broker.site, &server->coordinator, &server->compliance_log,
                        clock_now_s());
}

/* Until all its nodes have had time to report, the site seems unable to shed anything. */
static bool knows_risks(const struct site_server *server)
{
    return server->coordinator.role != STANDING_BY && clock_now_s() >= server->heard_s;
}

struct warnings site_server_warnings(const struct site_server *server)
{
    struct warnings all = server->of_files;

    warnings_add(&all, &server->of_meters);
    if (knows_risks(server))
        warn_of_risks(&server->coordinator.pauses, &all);
    warnings_add(&all, &server->of_terms);
    warnings_add(&all, &server->of_history);
    warnings_add(&all, &server->warnings);
    return all;
}

static json_t *answer(const struct site_server *server, const json_t *request)
{
    struct warnings warnings = site_server_warnings(server);

    if (message_type(request) != MESSAGE_STATUS)
        return message_trouble("the coordinator does not know that request (update it)");
    return message_result(json_with_warnings(site_server_status(server), &warnings));
}

static void answer_requests(struct site_server *server)
{
    bool answers = server->options.observes || election_holds(&server->election);
    struct delivery request;

    for (int i = 0;
         i < REQUESTS_PER_ROUND && broker_receive(&server->broker, server->requests, 0, &request);
         i++) {
        if (answers && *request.reply_to)
            broker_reply(&server->broker, &request, answer(server, request.message));
        json_decref(request.message);
    }
}

static void log_new_warnings(struct site_server *server, const struct warnings *current,
                             struct warnings *said)
{
    for (int i = 0; i < current->count; i++)
        if (!warnings_hold(said, current->text[i]))
            server->options.say(current->text[i]);
    *said = *current;
}

static void log_terms(struct site_server *server)
{
    struct warnings current = {0};

    site_terms_warn(&server->terms, clock_epoch_s(), &current);
    log_new_warnings(server, &current, &server->of_terms);
}

static void log_meters(struct site_server *server)
{
    struct warnings current = {0};

    prometheus_warn(&server->prometheus, &current);
    warn_of_meters(&server->coordinator, &current);
    log_new_warnings(server, &current, &server->of_meters);
}

static void log_risks(struct site_server *server)
{
    struct warnings fresh = {0};

    if (knows_risks(server))
        warn_of_new_risks(&server->coordinator.pauses, &server->risks, clock_now_s(), &fresh);
    log_new_warnings(server, &fresh, &(struct warnings){0});
}

/*
 * A standby records what it hears too, which covers the time around a leader's death. One whose
 * table lacks some of the site's nodes would take a part of the load for the whole.
 */
static void take_sample(struct site_server *server)
{
    const struct coordinator *coordinator = &server->coordinator;
    const struct curtailments *limits = &server->terms.events->in_force;
    struct site_sample sample = site_sample_of(coordinator, clock_now_s(), server->ramp.at_s);
    struct warnings current = {0};
    struct error unused;

    if (server->options.observes ? !broker_check(&server->broker, &unused)
                                 : !election_holds(&server->election))
        sample.bounds_hold = sample.is_in_charge = false;
    if (coordinator->role != STANDING_BY)
        compliance_log_add(&server->compliance_log, sample, limits);
    server->recorder.limits_are_due |= history_writer_check(server->writer, &current);
    if (server->options.observes || server->follows_terms)
        history_record(&server->recorder, coordinator, sample, limits);
    log_new_warnings(server, &current, &server->of_history);
}

static void log_changes(struct site_server *server)
{
    const struct coordinator *coordinator = &server->coordinator;
    double shortfall_w = coordinator->role == LEADING ? coordinator->pauses.shortfall_w : 0;
    struct error line = server->election.trouble, refusal;

    if (!broker_check_permitted(&server->broker, &refusal))
        warn_once(server, refusal.text);
    broker_check(&server->broker, &line);
    if (strcmp(line.text, server->trouble.text) != 0)
        server->options.say(*line.text ? line.text : "NATS is answering");
    server->trouble = line;

    error_set(&line, false, "leading, with a budget of %s",
              phrase_of(server->ramp.budget_w, "W").text);
    if (coordinator->role != server->role)
        server->options.say(coordinator->role == LEADING ? line.text : "standing by");
    server->role = coordinator->role;

    error_set(&line, false, "the target is missed by %s, which no limit or pause can shed",
              phrase_of(shortfall_w, "W").text);
    if ((shortfall_w > 0) != server->was_short)
        server->options.say(shortfall_w > 0 ? line.text : "the shortfall has ended");
    server->was_short = shortfall_w > 0;
}

/* A server that was down when the bucket was made may return at any time. */
static void seek_replicas(struct site_server *server)
{
    if (!election_holds(&server->election) ||
        clock_now_s() - server->replicated_s < server->options.lifetime_s)
        return;
    server->replicated_s = clock_now_s();

    int replicas = store_replicate(&server->store);
    if (replicas)
        server->options.say(phrase_format("the leader record now has %d replicas", replicas).text);
}

bool site_server_round(struct site_server *server, struct error *error)
{
    const struct grid_events *events = server->terms.events;

    if (broker_maintain(&server->broker)) {
        store_close(&server->store);
        server->heard_s = clock_now_s() + REPORT_DELAY_S;
    }
    receive_reports(server);
    prometheus_poll(&server->prometheus, server->coordinator.others.meters, clock_now_s());

    coordinator_hold_ramp(&server->coordinator, &server->ramp, clock_now_s());
    if (events->changed || server->terms.jobs->changed)
        election_renew_soon(&server->election);
    if (!election_round(&server->election, error))
        return false;
    take_sample(server);
    log_terms(server);
    log_meters(server);
    log_risks(server);
    log_changes(server);
    answer_requests(server);
    seek_replicas(server);
    return true;
}
