#include "daemon/uplink.h"

#include <math.h>
#include <stdlib.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "site/live/broker.h"
#include "site/live/site_messages.h"

#define CHECK_PERIOD_S 0.02 /* between checks of the GPUs' state */
#define SPACING_S 0.01      /* the least between reports, however often a job's claims change */
#define REOPEN_S 1
#define CONNECTING_S 2 /* after which a first connection is overdue */

enum { INCARNATION_BITS = 53, EXIT_TIMEOUT_S = 2 };

/* What the coordinator must be told of at once when it changes. */
struct urgent_state {
    int ceiling_w, limit_w;
    bool stuck, paused;
};

struct uplink {
    struct listener *listener;
    const struct site_config *site;
    pthread_t thread;
    atomic_bool stopping;

    struct broker broker;
    struct inbox *grants; /* NULL while the broker is not open */
    double opened_s, overdue_s;
    struct error trouble;   /* as last logged */
    bool refused, outdated; /* each has been logged */

    struct held_grants held;
    bool must_report;
    double reported_s;
    struct urgent_state reported[NODE_GPUS_MAX];
};

static bool open_broker(struct uplink *uplink, struct error *error)
{
    struct broker_options options = config_broker_options(uplink->site);

    if (broker_open(&uplink->broker, &options, error))
        uplink->grants = broker_listen(&uplink->broker, TOPIC_GRANT, uplink->site->node);
    uplink->opened_s = clock_now_s();
    return uplink->grants;
}

static void note_trouble(struct uplink *uplink, const struct error *trouble)
{
    if (strcmp(trouble->text, uplink->trouble.text) != 0)
        daemon_log(uplink->listener->context, "cut off from site %s: %s", uplink->site->name,
                   trouble->text);
    uplink->trouble = *trouble;
}

/* A broker that is refused does not stop the daemon, which must still hold the safe share. */
static void keep_connected(struct uplink *uplink, double now_s)
{
    struct error error;

    if (!uplink->grants && now_s - uplink->opened_s >= REOPEN_S && !open_broker(uplink, &error))
        note_trouble(uplink, &error);

    bool connected = uplink->grants && broker_check(&uplink->broker, &error);
    if (uplink->grants && !connected && now_s >= uplink->overdue_s)
        note_trouble(uplink, &error);
    if (connected && !uplink->listener->connected) {
        daemon_log(uplink->listener->context, "connected to site %s as %s", uplink->site->name,
                   uplink->site->node);
        uplink->must_report = true;
        *uplink->trouble.text = '\0';
        uplink->overdue_s = 0;
    }
    uplink->listener->connected = connected;

    bool refused = connected && !broker_check_permitted(&uplink->broker, &error);
    if (refused && !uplink->refused)
        daemon_log(uplink->listener->context, "%s", error.text);
    uplink->refused = refused;
    if (uplink->grants)
        broker_maintain(&uplink->broker);
}

static bool is_renewal(const struct held_grants *old, const struct held_grants *new, double now_s)
{
    for (int i = 0; i < new->count; i++)
        if (old->items[i].granted_w != new->items[i].granted_w ||
            old->items[i].pause != new->items[i].pause || old->items[i].expires_s <= now_s)
            return false;
    return old->taken.revision == new->taken.revision;
}

static void take_grant(struct uplink *uplink, const json_t *message)
{
    struct held_grants *held = &uplink->held, before = *held;
    double now_s = clock_now_s();
    struct grant grant;

    if (message_is_newer(message) && !uplink->outdated)
        daemon_log(uplink->listener->context,
                   "the site's grants are from a newer coordinator (update wattshedd)");
    uplink->outdated = message_is_newer(message);
    if (!uplink->site->safe_w || !read_grant(message, &grant) ||
        !held_grants_accept(held, &grant, now_s))
        return;
    for (int i = 0; i < held->count; i++)
        gpu_state_grant(&uplink->listener->gpus[i], held->items[i]);
    uplink->must_report |= !is_renewal(&before, held, now_s);
}

static void await_grant(struct uplink *uplink, double timeout_s)
{
    struct delivery delivery;

    if (!uplink->grants) {
        clock_sleep(timeout_s);
    } else if (broker_receive(&uplink->broker, uplink->grants, timeout_s, &delivery)) {
        take_grant(uplink, delivery.message);
        json_decref(delivery.message);
    }
}

/* Fails until every GPU's ceiling is known. */
static bool compose(const struct uplink *uplink, struct node_report *report,
                    struct urgent_state *states)
{
    const struct listener *listener = uplink->listener;
    struct gpu_view view;

    *report = (struct node_report){.incarnation = uplink->held.incarnation,
                                   .sent_s = clock_now_s(),
                                   .taken = uplink->held.taken,
                                   .safe_w = uplink->site->safe_w,
                                   .simulated = listener->context->simulated};
    for (int i = 0; i < listener->gpu_count; i++) {
        gpu_state_copy_view(&listener->gpus[i], &view);
        if (!node_report_add(report, uplink->site->node, &view, uplink->reported_s))
            return false;
        states[i] = (struct urgent_state){report->gpus[i].ceiling_w, view.cap.limit_w,
                                          report->gpus[i].stuck, view.work.lease.claims.paused};
    }
    return true;
}

static bool are_alike(const struct urgent_state *a, const struct urgent_state *b)
{
    return a->ceiling_w == b->ceiling_w && a->limit_w == b->limit_w && a->stuck == b->stuck &&
           a->paused == b->paused;
}

static void report_if_due(struct uplink *uplink, bool is_last)
{
    struct urgent_state states[NODE_GPUS_MAX] = {0};
    struct node_report report;

    if (!uplink->listener->connected || !compose(uplink, &report, states))
        return;
    for (int i = 0; i < report.gpu_count; i++)
        uplink->must_report |= !are_alike(&states[i], &uplink->reported[i]);

    double gap_s = uplink->must_report ? SPACING_S : report_period_s(uplink->held.lifetime_s);
    if (!is_last && report.sent_s - uplink->reported_s < gap_s)
        return;
    broker_publish(&uplink->broker, TOPIC_REPORT, uplink->site->node, message_report(&report));
    memcpy(uplink->reported, states, sizeof states);
    uplink->reported_s = report.sent_s;
    uplink->must_report = false;
}

static void *run_uplink(void *argument)
{
    struct uplink *uplink = argument;

    while (!uplink->stopping) {
        keep_connected(uplink, clock_now_s());
        report_if_due(uplink, false);
        await_grant(uplink, uplink->must_report && uplink->listener->connected ? SPACING_S
                                                                               : CHECK_PERIOD_S);
    }
    report_if_due(uplink, true);
    broker_close(&uplink->broker);
    return NULL;
}

struct uplink *uplink_start(struct listener *listener, struct error *error)
{
    int count = listener->gpu_count;
    uint64_t bits;

    if (count == 0 || count > NODE_GPUS_MAX) {
        error_set(error, false, "a node with %d GPUs cannot join a site (it takes 1 to %d)", count,
                  NODE_GPUS_MAX);
        return NULL;
    }
    struct uplink *uplink = malloc(sizeof *uplink);
    if (uplink && getrandom(&bits, sizeof bits, 0) == sizeof bits) {
        *uplink = (struct uplink){
            .listener = listener,
            .site = &listener->context->config.site,
            .opened_s = -INFINITY,
            .overdue_s = clock_now_s() + CONNECTING_S,
            .held = {.incarnation = (long)(bits >> (64 - INCARNATION_BITS)), .count = count},
        };
        for (int i = 0; i < count; i++)
            uplink->held.items[i].safe_w = listener->gpus[i].safe_w;
        if (thread_start(&uplink->thread, run_uplink, uplink, "uplink"))
            return uplink;
    }
    free(uplink);
    error_set(error, false, "cannot start the link to the site");
    return NULL;
}

void uplink_stop(struct uplink *uplink)
{
    if (!uplink)
        return;
    uplink->stopping = true;
    if (thread_join(uplink->thread, clock_now_s() + EXIT_TIMEOUT_S))
        free(uplink);
}
