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
#define RECONNECT_S 2
#define STORE_TIMEOUT 0.1   /* of a grant's lifetime */
#define KEY "mandate"       /* of the leader record, in its JetStream bucket */
#define REVISIONS_PER_S 100 /* far more than any leader writes */

enum { MOST_REPLICAS = 3, REQUESTS_PER_ROUND = 4, BACKLOG_MAX = 1 << 17 };

static void close_bucket(struct site_server *server)
{
    kvStore_Destroy(server->bucket);
    jsCtx_Destroy(server->stream);
    server->bucket = NULL;
    server->stream = NULL;
}

/* The bucket may have been removed, so it is looked up again after any failure. */
static bool succeeded(struct site_server *server, natsStatus status, struct error *error)
{
    if (status == NATS_OK)
        return true;
    close_bucket(server);
    return fail(error, "cannot reach the leader record in JetStream: %s",
                status == NATS_NO_RESPONDERS ? "it is not enabled, or has no leader"
                : status == NATS_MAX_PAYLOAD ? "it is too large (raise the max_payload of NATS)"
                : status == NATS_ERR         ? "it was refused"
                                             : natsStatus_GetText(status));
}

/* Only a cluster accepts replicas, and trying is the only way to tell it from one server. */
static natsStatus make_bucket(struct site_server *server, const char *name)
{
    kvConfig config;

    kvConfig_Init(&config);
    config.Bucket = name;
    config.Replicas = MOST_REPLICAS;
    natsStatus status = js_CreateKeyValue(&server->bucket, server->stream, &config);
    config.Replicas = 1;
    return status == NATS_ERR ? js_CreateKeyValue(&server->bucket, server->stream, &config)
                              : status;
}

static bool open_bucket(struct site_server *server, struct error *error)
{
    char name[SUBJECT_SIZE];
    jsOptions options;

    if (!broker_check(&server->broker, error))
        return false;
    if (server->bucket)
        return true;
    text_format(name, sizeof name, "wattshed-%s", server->options.broker.site);
    jsOptions_Init(&options);
    options.Wait = llround(1e3 * (STORE_TIMEOUT * server->options.lifetime_s));

    natsStatus status =
        natsConnection_JetStream(&server->stream, server->broker.connection, &options);
    if (status == NATS_OK)
        status = js_KeyValue(&server->bucket, server->stream, name);
    return succeeded(server, status == NATS_NOT_FOUND ? make_bucket(server, name) : status, error);
}

/* A replica may answer with an old revision. That is safe, since no write succeeds from one. */
static bool load_record(void *self, struct leader_record *record, bool with_bounds,
                        struct error *error)
{
    struct site_server *server = self;
    kvEntry *entry = NULL;

    if (!open_bucket(server, error))
        return false;
    natsStatus status = kvStore_Get(&entry, server->bucket, KEY);
    if (status != NATS_NOT_FOUND && !succeeded(server, status, error))
        return false;

    json_t *json =
        entry ? json_loadb(kvEntry_Value(entry), (size_t)kvEntry_ValueLen(entry), 0, NULL) : NULL;
    bool ok = read_leader_record(json, entry ? (long)kvEntry_Revision(entry) : 0,
                                 with_bounds ? &server->options.site->names : NULL, record, error);
    if (!entry)
        record->origin = llround(REVISIONS_PER_S * clock_epoch_s());
    json_decref(json);
    kvEntry_Destroy(entry);
    return ok;
}

static bool store_record(void *self, struct leader_record *record, struct error *error)
{
    struct site_server *server = self;
    uint64_t revision = 0;

    if (!open_bucket(server, error))
        return false;
    json_t *json = json_of_leader_record(record, &server->options.site->names);
    char *text = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    if (!text)
        return fail_memory(error);

    natsStatus status =
        record->revision
            ? kvStore_UpdateString(&revision, server->bucket, KEY, text, (uint64_t)record->revision)
            : kvStore_CreateString(&revision, server->bucket, KEY, text);
    free(text);
    record->revision = (long)revision;
    return succeeded(server, status, error);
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

static bool connect_broker(struct site_server *server, struct error *error)
{
    if (!broker_open(&server->broker, &server->options.broker, error))
        return false;
    server->reports = broker_listen(&server->broker, TOPIC_REPORT, ">", error);
    server->requests = broker_listen(&server->broker, TOPIC_STATUS, NULL, error);
    return server->reports && server->requests;
}

static void disconnect_broker(struct site_server *server)
{
    close_bucket(server);
    natsSubscription_Destroy(server->reports);
    natsSubscription_Destroy(server->requests);
    server->reports = server->requests = NULL;
    broker_close(&server->broker);
}

bool site_server_open(struct site_server *server, const struct site_server_options *options,
                      struct error *error)
{
    uint32_t name;

    if (getrandom(&name, sizeof name, 0) != sizeof name)
        return fail(error, "cannot get a random identifier for this coordinator");
    *server = (struct site_server){
        .options = *options,
        .coordinator = {options->site, options->terms, options->lifetime_s, options->ramp_w_per_s,
                        .role = options->observes ? OBSERVING : STANDING_BY},
        .election = {&server->coordinator,
                     {server, own_time_s, load_record, store_record, send_grant},
                     .self = 1 + (long)name},
        .ramp = {options->site->limits[SITE].power_w, .ramp_w_per_s = options->ramp_w_per_s},
        .compliance_log = {options->site->limits[SITE].power_w, .window_s = options->window_s},
    };
    server->role = server->coordinator.role;
    return coordinator_open(&server->coordinator, error) &&
           election_open(&server->election, error) && connect_broker(server, error);
}

void site_server_close(struct site_server *server)
{
    if (server->election.record.bounds && server->broker.connection)
        election_end(&server->election);
    disconnect_broker(server);
    coordinator_close(&server->coordinator);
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

    if (node < 0 || node_is_retired(&server->options.site->nodes[node]))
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

struct warnings site_server_warnings(const struct site_server *server)
{
    struct warnings all = server->of_files;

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

static void log_changes(struct site_server *server)
{
    const struct coordinator *coordinator = &server->coordinator;
    double shortfall_w = coordinator->role == LEADING ? coordinator->shortage.shortfall_w : 0;
    struct error line = server->election.trouble, refusal;

    if (!broker_check_permitted(&server->broker, &refusal))
        warn_once(server, refusal.text);
    broker_check(&server->broker, &line);
    if (strcmp(line.text, server->trouble.text) != 0)
        server->options.say(*line.text ? line.text : "NATS is answering");
    server->trouble = line;

    error_set(&line, false, "leading, with a budget of %s",
              phrase_of(server->compliance_log.budget_w, "W").text);
    if (coordinator->role != server->role)
        server->options.say(coordinator->role == LEADING ? line.text : "standing by");
    server->role = coordinator->role;

    error_set(&line, false, "the target is missed by %s, which no limit or pause can shed",
              phrase_of(shortfall_w, "W").text);
    if ((shortfall_w > 0) != server->was_short)
        server->options.say(shortfall_w > 0 ? line.text : "the shortfall has ended");
    server->was_short = shortfall_w > 0;
}

bool site_server_round(struct site_server *server, struct error *error)
{
    const struct curtailments *curtailments = server->options.curtailments;

    if (broker_has_given_up(&server->broker)) {
        disconnect_broker(server);
        clock_sleep(RECONNECT_S);
        if (!connect_broker(server, error))
            return false;
    }
    receive_reports(server);

    coordinator_hold_ramp(&server->coordinator, &server->ramp, clock_now_s());

    double at_s = clock_epoch_s();
    double target_w = target_ramp_step(&server->ramp, curtailments, at_s);
    if (!election_round(&server->election, target_w, error))
        return false;
    if (server->coordinator.role != STANDING_BY)
        compliance_log_add(&server->compliance_log,
                           site_sample_of(&server->coordinator, clock_now_s(), at_s), curtailments);
    log_changes(server);
    answer_requests(server);
    return true;
}
