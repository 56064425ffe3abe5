#include "daemon/client/lease_client.h"

#include <string.h>

#include "base/channel.h"
#include "base/text.h"

/* A daemon's first lease can wait behind the driver starting up. */
#define LEASE_PATIENCE_S 30
#define CLOCK_PATIENCE_S 5
#define RESTART_PATIENCE_S 120
#define REDIAL_S 0.25
#define CLAIM_PERIOD_S 0.2
enum { BEATS_IN_A_SILENCE = 5 };

#define RESTORE_HINT " (if a clock stays locked, run sudo wattshedd --restore)"

static void tell(struct lease_client *lease_client, json_t *message, double now_s)
{
    link_send(&lease_client->daemon, message);
    lease_client->spoke_s = now_s;
}

static void ask(struct lease_client *lease_client, json_t *request, double now_s)
{
    tell(lease_client, request, now_s);
    lease_client->waiting = true;
    lease_client->asked_s = now_s;
}

void lease_client_request_lease(struct lease_client *lease_client, const char *uuid, double now_s)
{
    TEXT_COPY(lease_client->uuid, uuid);
    ask(lease_client, message_lease(uuid), now_s);
}

/* What the lease allows that is no slower. Until there is a lease, that is unknown. */
static int allowed_mhz(const struct lease_client *lease_client, int mhz)
{
    struct setting_range setting_range = lease_client->setting_range;

    if (!mhz || !setting_range.top_mhz)
        return mhz;
    return mhz > setting_range.top_mhz ? 0 : max_int(mhz, setting_range.low_mhz);
}

bool lease_client_trim_clocks(const struct lease_client *lease_client, struct gpu_facts *gpu)
{
    int listed = gpu->clock_count;

    gpu->clock_count = min_int(listed, 1);
    for (int i = 1; i < listed; i++)
        if (allowed_mhz(lease_client, gpu->core_mhz[i]) == gpu->core_mhz[i])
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

void lease_client_claim(struct lease_client *lease_client, const char *run,
                        const struct job_claims *claims)
{
    if (strcmp(run, lease_client->run) == 0 && are_same_claims(claims, &lease_client->claims))
        return;
    TEXT_COPY(lease_client->run, run);
    lease_client->claims = *claims;
    lease_client->claims_due_s = 0;
}

static void lose_lease(struct lease_client *lease_client)
{
    lease_client->leased = lease_client->claiming = false;
    lease_client->power_cap = (struct power_cap){0};
}

/* The lease is over, for the reason in `error`. Returns whether to wait for another. */
static bool go_away(struct lease_client *lease_client, bool may_return, double now_s,
                    const struct error *error)
{
    if (!may_return || !channel_can_redial(&lease_client->daemon))
        return false;
    if (!lease_client->away) {
        lease_client->absence = *error;
        lease_client->left_s = now_s;
    }
    lease_client->away = true;
    lose_lease(lease_client);
    lease_client->waiting = lease_client->waits_for_limit = lease_client->waits_for_memory = false;
    lease_client->asked_mhz = lease_client->asked_memory_mhz = lease_client->asked_w = 0;
    return true;
}

static bool try_to_return(struct lease_client *lease_client, double now_s, struct error *error)
{
    if (wait_timer_waited_s(&lease_client->wait_timer, lease_client->left_s) > RESTART_PATIENCE_S)
        return fail(error, "%s", lease_client->absence.text);
    if (now_s - lease_client->dialled_s < REDIAL_S)
        return true;
    lease_client->dialled_s = now_s;
    if (channel_redial(&lease_client->daemon))
        ask(lease_client, message_lease(lease_client->uuid), now_s);
    return true;
}

/* A GPU that takes no power limit still has its clock, and keeps the limit that it has. */
static void take_limit_reply(struct lease_client *lease_client, json_t *reply)
{
    if (message_type(reply) != MESSAGE_DONE) {
        error_set(&lease_client->limit_trouble, false, "%s", read_trouble(reply));
        lease_client->setting_range.least_limit_w = lease_client->setting_range.found_limit_w = 0;
    } else {
        lease_client->has_limited = true;
    }
    json_decref(reply);
    lease_client->waiting = lease_client->waits_for_limit = false;
}

/* A GPU that cannot lock its memory clock, as Hopper cannot, still has its core clock. */
static bool take_memory_reply(struct lease_client *lease_client, json_t *reply, double now_s,
                              struct error *error)
{
    bool done = message_type(reply) == MESSAGE_DONE;
    bool stuck = !done && !lease_client->asked_memory_mhz && lease_client->memory_switch_s > 0;
    double weight = lease_client->memory_switch_s > 0 ? 1.0 / 8 : 1;

    if (done)
        lease_client->memory_switch_s +=
            weight * (now_s - lease_client->asked_s - lease_client->memory_switch_s);
    if (!done)
        error_set(&lease_client->memory_trouble, false, "%s", read_trouble(reply));
    if (stuck)
        error_set(error, false, "%s", read_trouble(reply));
    json_decref(reply);
    lease_client->memory_refused |= !done;
    lease_client->waiting = lease_client->waits_for_memory = false;
    return !stuck;
}

static bool take_reply(struct lease_client *lease_client, double now_s, struct error *error)
{
    const char *hint = lease_client->leased ? RESTORE_HINT : "";
    double patience_s = lease_client->leased ? CLOCK_PATIENCE_S : LEASE_PATIENCE_S;
    bool may_return;
    json_t *reply;

    switch (link_receive(&lease_client->daemon, &reply)) {
    case LINK_ENDED:
        error_set(error, false, "wattshedd has stopped%s", hint);
        return go_away(lease_client, lease_client->terms.restarts, now_s, error);
    case NOTHING_YET:
        return !(lease_client->waiting || lease_client->claiming) ||
               wait_timer_waited_s(&lease_client->wait_timer, lease_client->asked_s) < patience_s ||
               fail(error, "wattshedd is not answering%s", hint);
    case ARRIVED:
        break;
    }
    if (read_lease_ended(reply, &may_return)) {
        error_set(error, false, "%s", read_trouble(reply));
        json_decref(reply);
        return go_away(lease_client, may_return, now_s, error);
    }
    if (lease_client->claiming) {
        lease_client->power_cap = read_power_cap(reply);
        lease_client->claiming = false;
        json_decref(reply);
        return true;
    }
    if (lease_client->waits_for_limit) {
        take_limit_reply(lease_client, reply);
        return true;
    }
    if (lease_client->waits_for_memory)
        return take_memory_reply(lease_client, reply, now_s, error);
    if (!lease_client->leased) {
        lease_client->setting_range = read_setting_range(reply);
        lease_client->terms = read_lease_terms(reply);
    }

    bool done = message_type(reply) == MESSAGE_DONE ||
                fail(error, "%s%s", read_trouble(reply), lease_client->asked_mhz ? "" : hint);
    json_decref(reply);
    if (done && lease_client->leased) {
        tally_add(&lease_client->switch_s, now_s - lease_client->asked_s);
        lease_client->usual_switch_s +=
            (now_s - lease_client->asked_s - lease_client->usual_switch_s) / 8;
    }
    lease_client->leased = done;
    lease_client->waiting = lease_client->away = false;
    return done;
}

static void send_claims(struct lease_client *lease_client, double now_s)
{
    if (!lease_client->terms.in_site || !*lease_client->run || lease_client->claiming ||
        now_s < lease_client->claims_due_s)
        return;
    tell(lease_client, message_claims(lease_client->run, &lease_client->claims), now_s);
    lease_client->claiming = true;
    lease_client->asked_s = now_s;
    lease_client->claims_due_s = now_s + CLAIM_PERIOD_S;
}

static void send_wishes(struct lease_client *lease_client, double now_s)
{
    double silence_s = lease_client->terms.silence_s;

    if (lease_client->memory_refused)
        lease_client->wanted_memory_mhz = 0;
    if (lease_client->setting_range.found_limit_w &&
        lease_client->wanted_w != lease_client->asked_w) {
        lease_client->asked_w = lease_client->wanted_w;
        lease_client->waits_for_limit = true;
        ask(lease_client, message_limit(lease_client->asked_w), now_s);
    } else if (lease_client->wanted_mhz != lease_client->asked_mhz) {
        lease_client->asked_mhz = lease_client->wanted_mhz;
        ask(lease_client, message_clock(allowed_mhz(lease_client, lease_client->asked_mhz)), now_s);
    } else if (lease_client->wanted_memory_mhz != lease_client->asked_memory_mhz) {
        lease_client->asked_memory_mhz = lease_client->wanted_memory_mhz;
        lease_client->waits_for_memory = true;
        ask(lease_client, message_memory(lease_client->asked_memory_mhz), now_s);
    } else if (silence_s > 0 && now_s - lease_client->spoke_s > silence_s / BEATS_IN_A_SILENCE) {
        tell(lease_client, message_of_type(MESSAGE_BEAT), now_s);
    }
}

bool lease_client_poll(struct lease_client *lease_client, double now_s, struct error *error)
{
    if (!lease_client->daemon.self)
        return true;
    wait_timer_keep(&lease_client->wait_timer, now_s);

    bool is_cut_off = lease_client->away && !lease_client->waiting;
    if (!(is_cut_off ? try_to_return(lease_client, now_s, error)
                     : take_reply(lease_client, now_s, error))) {
        lease_client_release(lease_client);
        return false;
    }
    if (lease_client->leased && !lease_client->waiting) {
        send_claims(lease_client, now_s);
        send_wishes(lease_client, now_s);
    }
    return true;
}

void lease_client_release(struct lease_client *lease_client)
{
    link_close(&lease_client->daemon);
    lose_lease(lease_client);
    lease_client->away = false;
}
