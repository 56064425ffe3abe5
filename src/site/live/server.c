#include "site/live/server.h"

#include <string.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/phrase.h"
#include "daemon/client/requests.h"
#include "site/live/site_messages.h"
#include "site/live/status.h"

#define TURN_S 0.1
#define REDIAL_S 2
#define STORE_PATIENCE 0.1 /* of a grant's lifetime */

enum { INQUIRIES_PER_TURN = 4, BACKLOG_MAX = 1 << 17 };

static double tell_time(void *self)
{
    (void)self;
    return clock_now_s();
}

static bool read_leader_record(void *self, struct leader_record *leader_record, bool with_records,
                               struct error *error)
{
    return leader_record_store_read(&((struct dispatch *)self)->store, leader_record, with_records,
                                    error);
}

static bool write_leader_record(void *self, struct leader_record *leader_record,
                                struct error *error)
{
    return leader_record_store_write(&((struct dispatch *)self)->store, leader_record, error);
}

static void send_grant(void *self, int node, const struct grant *grant)
{
    struct dispatch *dispatch = self;

    broker_publish(&dispatch->broker, TOPIC_GRANT, dispatch->options.site->names.items[node],
                   message_grant(grant));
}

static bool dial(struct dispatch *dispatch, struct error *error)
{
    if (!broker_open(&dispatch->broker, &dispatch->options.broker, error))
        return false;
    dispatch->reports = broker_listen(&dispatch->broker, TOPIC_REPORT, ">", error);
    dispatch->inquiries = broker_listen(&dispatch->broker, TOPIC_STATUS, NULL, error);
    return dispatch->reports && dispatch->inquiries;
}

static void hang_up(struct dispatch *dispatch)
{
    leader_record_store_close(&dispatch->store);
    natsSubscription_Destroy(dispatch->reports);
    natsSubscription_Destroy(dispatch->inquiries);
    dispatch->reports = dispatch->inquiries = NULL;
    broker_close(&dispatch->broker);
}

bool dispatch_open(struct dispatch *dispatch, const struct dispatch_options *options,
                   struct error *error)
{
    uint32_t name;

    if (getrandom(&name, sizeof name, 0) != sizeof name)
        return fail(error, "there is no randomness to name this coordinator by");
    *dispatch = (struct dispatch){
        .options = *options,
        .store = {&dispatch->broker, options->site, options->broker.site,
                  .patience_s = STORE_PATIENCE * options->lifetime_s},
        .coordinator = {options->site, options->terms, options->lifetime_s, options->ramp_w_per_s,
                        .office = options->observes ? OBSERVING : STANDING_BY},
        .election = {&dispatch->coordinator,
                     {dispatch, tell_time, read_leader_record, write_leader_record, send_grant},
                     .self = 1 + (long)name},
        .follower = {options->site->limits[SITE].power_w, .ramp_w_per_s = options->ramp_w_per_s},
        .compliance_log = {options->site->limits[SITE].power_w, .window_s = options->window_s},
    };
    dispatch->office = dispatch->coordinator.office;
    return coordinator_open(&dispatch->coordinator, error) &&
           election_open(&dispatch->election, error) && dial(dispatch, error);
}

void dispatch_close(struct dispatch *dispatch)
{
    if (dispatch->election.leader_record.records && dispatch->broker.connection)
        election_end(&dispatch->election);
    hang_up(dispatch);
    coordinator_close(&dispatch->coordinator);
}

/* Says it once, and keeps it for those who ask. */
static void complain(struct dispatch *dispatch, const struct error *fault)
{
    struct warnings *warnings = &dispatch->warnings;
    int said = warnings->count;

    warn(warnings, "%s", fault->text);
    if (warnings->count > said)
        dispatch->options.say(warnings->text[said]);
}

static void complain_of_node(struct dispatch *dispatch, const char *node, const char *fault)
{
    struct error whole;

    error_set(&whole, false, "%.70s %s", node, fault);
    complain(dispatch, &whole);
}

/* A report's node is the one in its subject, which the broker's permissions can vouch for. */
static void hear_report(struct dispatch *dispatch, struct delivery *delivery)
{
    int node = names_find(&dispatch->options.site->names, delivery->node);
    struct node_report report;

    if (node < 0 || node_is_retired(&dispatch->options.site->nodes[node]))
        complain_of_node(
            dispatch, delivery->node,
            "has no share in the table of nodes, so it is neither counted nor granted");
    else if (message_is_newer(delivery->message))
        complain_of_node(dispatch, delivery->node,
                         "has a newer wattshedd (update this coordinator)");
    else if (!read_report(delivery->message, &report))
        complain_of_node(dispatch, delivery->node, "sends reports that make no sense");
    else
        coordinator_hear(&dispatch->coordinator, node, &report, clock_now_s());
    json_decref(delivery->message);
}

/* What piled up during a long round is taken as well, or it would only grow staler. */
static void hear_reports(struct dispatch *dispatch)
{
    double until_s = clock_now_s() + TURN_S;
    struct delivery delivery;

    for (int heard = 0; heard < BACKLOG_MAX && broker_receive(&dispatch->broker, dispatch->reports,
                                                              until_s - clock_now_s(), &delivery);
         heard++)
        hear_report(dispatch, &delivery);
}

json_t *dispatch_describe(const struct dispatch *dispatch)
{
    return json_of_site(dispatch->options.broker.site, &dispatch->coordinator,
                        &dispatch->compliance_log, clock_now_s());
}

struct warnings dispatch_warnings(const struct dispatch *dispatch)
{
    struct warnings all = dispatch->of_files;

    warnings_add(&all, &dispatch->warnings);
    return all;
}

static json_t *answer(const struct dispatch *dispatch, const json_t *request)
{
    struct warnings warnings = dispatch_warnings(dispatch);

    if (message_type(request) != MESSAGE_STATUS)
        return message_trouble("the coordinator does not know that request (update it)");
    return message_result(json_with_warnings(dispatch_describe(dispatch), &warnings));
}

static void answer_inquiries(struct dispatch *dispatch)
{
    bool speaks = dispatch->options.observes || election_holds(&dispatch->election);
    struct delivery daemon_query;

    for (int i = 0; i < INQUIRIES_PER_TURN &&
                    broker_receive(&dispatch->broker, dispatch->inquiries, 0, &daemon_query);
         i++) {
        if (speaks && *daemon_query.reply_to)
            broker_reply(&dispatch->broker, &daemon_query, answer(dispatch, daemon_query.message));
        json_decref(daemon_query.message);
    }
}

static void announce(struct dispatch *dispatch)
{
    const struct coordinator *coordinator = &dispatch->coordinator;
    double shortfall_w = coordinator->office == LEADING ? coordinator->shortage.shortfall_w : 0;
    struct error line = dispatch->election.trouble, refusal;

    if (!broker_check_permitted(&dispatch->broker, &refusal))
        complain(dispatch, &refusal);
    broker_check(&dispatch->broker, &line);
    if (strcmp(line.text, dispatch->trouble.text) != 0)
        dispatch->options.say(*line.text ? line.text : "NATS is answering");
    dispatch->trouble = line;

    error_set(&line, false, "leading, with a budget of %s",
              phrase_of(dispatch->compliance_log.budget_w, "W").text);
    if (coordinator->office != dispatch->office)
        dispatch->options.say(coordinator->office == LEADING ? line.text : "standing by");
    dispatch->office = coordinator->office;

    error_set(&line, false, "the target is missed by %s, which no limit or pause can shed",
              phrase_of(shortfall_w, "W").text);
    if ((shortfall_w > 0) != dispatch->was_short)
        dispatch->options.say(shortfall_w > 0 ? line.text : "the shortfall has ended");
    dispatch->was_short = shortfall_w > 0;
}

bool dispatch_turn(struct dispatch *dispatch, struct error *error)
{
    const struct curtailments *curtailments = dispatch->options.curtailments;

    if (broker_has_given_up(&dispatch->broker)) {
        hang_up(dispatch);
        clock_sleep(REDIAL_S);
        if (!dial(dispatch, error))
            return false;
    }
    hear_reports(dispatch);

    coordinator_restrain(&dispatch->coordinator, &dispatch->follower, clock_now_s());

    double at_s = clock_epoch_s();
    double target_w = follow_curtailments(&dispatch->follower, curtailments, at_s);
    if (!election_round(&dispatch->election, target_w, error))
        return false;
    if (dispatch->coordinator.office != STANDING_BY)
        compliance_log_add(&dispatch->compliance_log,
                           site_sample_of(&dispatch->coordinator, clock_now_s(), at_s),
                           curtailments);
    announce(dispatch);
    answer_inquiries(dispatch);
    return true;
}
