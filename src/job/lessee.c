#include "job/lessee.h"

#include <string.h>

#include "base/text.h"
#include "wire/channel.h"
#include "wire/site_messages.h"

/* A daemon's first lease can wait behind the driver starting up. */
#define LEASE_PATIENCE_S 30
#define CLOCK_PATIENCE_S 5
#define RESTART_PATIENCE_S 120
#define REDIAL_S 0.25
#define CLAIM_PERIOD_S 0.2
enum { BEATS_IN_A_SILENCE = 5 };

#define RESTORE_HINT " (if a clock stays locked, run sudo wattshedd --restore)"

static void tell(struct lessee *lessee, json_t *message, double now_s)
{
    link_send(&lessee->daemon, message);
    lessee->spoke_s = now_s;
}

static void ask(struct lessee *lessee, json_t *request, double now_s)
{
    tell(lessee, request, now_s);
    lessee->waiting = true;
    lessee->asked_s = now_s;
}

void lessee_request_lease(struct lessee *lessee, const char *uuid, double now_s)
{
    TEXT_COPY(lessee->uuid, uuid);
    ask(lessee, message_lease(uuid), now_s);
}

/* What the lease allows that is no slower. Until there is a lease, that is unknown. */
static int allowed_mhz(const struct lessee *lessee, int mhz)
{
    struct leeway leeway = lessee->leeway;

    if (!mhz || !leeway.top_mhz)
        return mhz;
    return mhz > leeway.top_mhz ? 0 : max_int(mhz, leeway.low_mhz);
}

bool lessee_trim_clocks(const struct lessee *lessee, struct gpu_facts *gpu)
{
    int listed = gpu->clock_count;

    gpu->clock_count = min_int(listed, 1);
    for (int i = 1; i < listed; i++)
        if (allowed_mhz(lessee, gpu->core_mhz[i]) == gpu->core_mhz[i])
            gpu->core_mhz[gpu->clock_count++] = gpu->core_mhz[i];
    return gpu->clock_count < listed;
}

static bool are_same_claims(const struct job_claims *a, const struct job_claims *b)
{
    bool same =
        a->pausable == b->pausable && a->paused == b->paused && a->point_count == b->point_count;

    for (int i = 0; same && i < a->point_count; i++)
        same = a->points[i].power_w == b->points[i].power_w &&
               a->points[i].throughput == b->points[i].throughput;
    return same;
}

void lessee_claim(struct lessee *lessee, const char *run, const struct job_claims *claims)
{
    if (strcmp(run, lessee->run) == 0 && are_same_claims(claims, &lessee->claims))
        return;
    TEXT_COPY(lessee->run, run);
    lessee->claims = *claims;
    lessee->claims_due_s = 0;
}

static void lose_lease(struct lessee *lessee)
{
    lessee->leased = lessee->claiming = false;
    lessee->ration = (struct ration){0};
}

/* The lease is over, for the reason in `error`. Returns whether to wait for another. */
static bool go_away(struct lessee *lessee, bool may_return, double now_s, const struct error *error)
{
    if (!may_return || !channel_can_redial(&lessee->daemon))
        return false;
    if (!lessee->away) {
        lessee->absence = *error;
        lessee->left_s = now_s;
    }
    lessee->away = true;
    lose_lease(lessee);
    lessee->waiting = lessee->waits_for_limit = lessee->waits_for_memory = false;
    lessee->asked_mhz = lessee->asked_memory_mhz = lessee->asked_w = 0;
    return true;
}

static bool try_to_return(struct lessee *lessee, double now_s, struct error *error)
{
    if (vigil_waited_s(&lessee->vigil, lessee->left_s) > RESTART_PATIENCE_S)
        return fail(error, "%s", lessee->absence.text);
    if (now_s - lessee->dialled_s < REDIAL_S)
        return true;
    lessee->dialled_s = now_s;
    if (channel_redial(&lessee->daemon))
        ask(lessee, message_lease(lessee->uuid), now_s);
    return true;
}

/* A GPU that takes no power limit still has its clock, and keeps the limit that it has. */
static void take_limit_reply(struct lessee *lessee, json_t *reply)
{
    if (message_type(reply) != MESSAGE_DONE) {
        error_set(&lessee->limit_trouble, false, "%s", read_trouble(reply));
        lessee->leeway.least_limit_w = lessee->leeway.found_limit_w = 0;
    } else {
        lessee->has_limited = true;
    }
    json_decref(reply);
    lessee->waiting = lessee->waits_for_limit = false;
}

/* A GPU that cannot lock its memory clock, as Hopper cannot, still has its core clock. */
static bool take_memory_reply(struct lessee *lessee, json_t *reply, double now_s,
                              struct error *error)
{
    bool done = message_type(reply) == MESSAGE_DONE;
    bool stuck = !done && !lessee->asked_memory_mhz && lessee->memory_switch_s > 0;
    double weight = lessee->memory_switch_s > 0 ? 1.0 / 8 : 1;

    if (done)
        lessee->memory_switch_s += weight * (now_s - lessee->asked_s - lessee->memory_switch_s);
    if (!done)
        error_set(&lessee->memory_trouble, false, "%s", read_trouble(reply));
    if (stuck)
        error_set(error, false, "%s", read_trouble(reply));
    json_decref(reply);
    lessee->memory_refused |= !done;
    lessee->waiting = lessee->waits_for_memory = false;
    return !stuck;
}

static bool take_reply(struct lessee *lessee, double now_s, struct error *error)
{
    const char *hint = lessee->leased ? RESTORE_HINT : "";
    double patience_s = lessee->leased ? CLOCK_PATIENCE_S : LEASE_PATIENCE_S;
    bool may_return;
    json_t *reply;

    switch (link_receive(&lessee->daemon, &reply)) {
    case LINK_ENDED:
        error_set(error, false, "wattshedd has stopped%s", hint);
        return go_away(lessee, lessee->terms.restarts, now_s, error);
    case NOTHING_YET:
        return !(lessee->waiting || lessee->claiming) ||
               vigil_waited_s(&lessee->vigil, lessee->asked_s) < patience_s ||
               fail(error, "wattshedd is not answering%s", hint);
    case ARRIVED:
        break;
    }
    if (read_lease_ended(reply, &may_return)) {
        error_set(error, false, "%s", read_trouble(reply));
        json_decref(reply);
        return go_away(lessee, may_return, now_s, error);
    }
    if (lessee->claiming) {
        lessee->ration = read_ration(reply);
        lessee->claiming = false;
        json_decref(reply);
        return true;
    }
    if (lessee->waits_for_limit) {
        take_limit_reply(lessee, reply);
        return true;
    }
    if (lessee->waits_for_memory)
        return take_memory_reply(lessee, reply, now_s, error);
    if (!lessee->leased) {
        lessee->leeway = read_leeway(reply);
        lessee->terms = read_lease_terms(reply);
    }

    bool done = message_type(reply) == MESSAGE_DONE ||
                fail(error, "%s%s", read_trouble(reply), lessee->asked_mhz ? "" : hint);
    json_decref(reply);
    if (done && lessee->leased) {
        tally_add(&lessee->switch_s, now_s - lessee->asked_s);
        lessee->usual_switch_s += (now_s - lessee->asked_s - lessee->usual_switch_s) / 8;
    }
    lessee->leased = done;
    lessee->waiting = lessee->away = false;
    return done;
}

static void send_claims(struct lessee *lessee, double now_s)
{
    if (!lessee->terms.in_site || !*lessee->run || lessee->claiming || now_s < lessee->claims_due_s)
        return;
    tell(lessee, message_claims(lessee->run, &lessee->claims), now_s);
    lessee->claiming = true;
    lessee->asked_s = now_s;
    lessee->claims_due_s = now_s + CLAIM_PERIOD_S;
}

static void send_wishes(struct lessee *lessee, double now_s)
{
    double silence_s = lessee->terms.silence_s;

    if (lessee->memory_refused)
        lessee->wanted_memory_mhz = 0;
    if (lessee->leeway.found_limit_w && lessee->wanted_w != lessee->asked_w) {
        lessee->asked_w = lessee->wanted_w;
        lessee->waits_for_limit = true;
        ask(lessee, message_limit(lessee->asked_w), now_s);
    } else if (lessee->wanted_mhz != lessee->asked_mhz) {
        lessee->asked_mhz = lessee->wanted_mhz;
        ask(lessee, message_clock(allowed_mhz(lessee, lessee->asked_mhz)), now_s);
    } else if (lessee->wanted_memory_mhz != lessee->asked_memory_mhz) {
        lessee->asked_memory_mhz = lessee->wanted_memory_mhz;
        lessee->waits_for_memory = true;
        ask(lessee, message_memory(lessee->asked_memory_mhz), now_s);
    } else if (silence_s > 0 && now_s - lessee->spoke_s > silence_s / BEATS_IN_A_SILENCE) {
        tell(lessee, message_of_type(MESSAGE_BEAT), now_s);
    }
}

bool lessee_poll(struct lessee *lessee, double now_s, struct error *error)
{
    if (!lessee->daemon.self)
        return true;
    vigil_keep(&lessee->vigil, now_s);

    bool is_cut_off = lessee->away && !lessee->waiting;
    if (!(is_cut_off ? try_to_return(lessee, now_s, error) : take_reply(lessee, now_s, error))) {
        lessee_release(lessee);
        return false;
    }
    if (lessee->leased && !lessee->waiting) {
        send_claims(lessee, now_s);
        send_wishes(lessee, now_s);
    }
    return true;
}

void lessee_release(struct lessee *lessee)
{
    link_close(&lessee->daemon);
    lose_lease(lessee);
    lessee->away = false;
}
