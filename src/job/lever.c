#include "job/lever.h"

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

static void tell(struct lever *lever, json_t *message, double now_s)
{
    link_send(&lever->daemon, message);
    lever->spoke_s = now_s;
}

static void ask(struct lever *lever, json_t *request, double now_s)
{
    tell(lever, request, now_s);
    lever->waiting = true;
    lever->asked_s = now_s;
}

void lever_request_lease(struct lever *lever, const char *uuid, double now_s)
{
    TEXT_COPY(lever->uuid, uuid);
    ask(lever, message_lease(uuid), now_s);
}

/* What the lease allows that is no slower. An older daemon does not say what it allows. */
static int allowed_mhz(const struct lever *lever, int mhz)
{
    struct leeway leeway = lever->leeway;

    if (!mhz || !leeway.top_mhz)
        return mhz;
    return mhz > leeway.top_mhz ? 0 : max_int(mhz, leeway.low_mhz);
}

bool lever_trim_clocks(const struct lever *lever, struct gpu_facts *gpu)
{
    int listed = gpu->clock_count;

    gpu->clock_count = min_int(listed, 1);
    for (int i = 1; i < listed; i++)
        if (allowed_mhz(lever, gpu->core_mhz[i]) == gpu->core_mhz[i])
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

void lever_claim(struct lever *lever, const char *run, const struct job_claims *claims)
{
    if (strcmp(run, lever->run) == 0 && are_same_claims(claims, &lever->claims))
        return;
    TEXT_COPY(lever->run, run);
    lever->claims = *claims;
    lever->claims_due_s = 0;
}

static void lose_lease(struct lever *lever)
{
    lever->leased = lever->claiming = false;
    lever->ration = (struct ration){0};
}

/* The lease is over, for the reason in `error`. Returns whether to wait for another. */
static bool go_away(struct lever *lever, bool may_return, double now_s, const struct error *error)
{
    if (!may_return || !channel_can_redial(&lever->daemon))
        return false;
    if (!lever->away) {
        lever->absence = *error;
        lever->left_s = now_s;
    }
    lever->away = true;
    lose_lease(lever);
    lever->waiting = lever->waits_for_limit = lever->waits_for_memory = false;
    lever->asked_mhz = lever->asked_memory_mhz = lever->asked_w = 0;
    return true;
}

static bool try_to_return(struct lever *lever, double now_s, struct error *error)
{
    if (now_s - lever->left_s > RESTART_PATIENCE_S)
        return fail(error, "%s", lever->absence.text);
    if (now_s - lever->dialled_s < REDIAL_S)
        return true;
    lever->dialled_s = now_s;
    if (channel_redial(&lever->daemon))
        ask(lever, message_lease(lever->uuid), now_s);
    return true;
}

/* A GPU that takes no power limit still has its clock, and keeps the limit that it has. */
static void take_limit_reply(struct lever *lever, json_t *reply)
{
    if (message_type(reply) != MESSAGE_DONE) {
        error_set(&lever->limit_trouble, false, "%s", read_trouble(reply));
        lever->leeway.least_limit_w = lever->leeway.found_limit_w = 0;
    } else {
        lever->has_limited = true;
    }
    json_decref(reply);
    lever->waiting = lever->waits_for_limit = false;
}

/* A GPU that cannot lock its memory clock, as Hopper cannot, still has its core clock. */
static bool take_memory_reply(struct lever *lever, json_t *reply, double now_s, struct error *error)
{
    bool done = message_type(reply) == MESSAGE_DONE;
    bool stuck = !done && !lever->asked_memory_mhz && lever->memory_switch_s > 0;
    double weight = lever->memory_switch_s > 0 ? 1.0 / 8 : 1;

    if (done)
        lever->memory_switch_s += weight * (now_s - lever->asked_s - lever->memory_switch_s);
    if (!done)
        error_set(&lever->memory_trouble, false, "%s", read_trouble(reply));
    if (stuck)
        error_set(error, false, "%s", read_trouble(reply));
    json_decref(reply);
    lever->memory_refused |= !done;
    lever->waiting = lever->waits_for_memory = false;
    return !stuck;
}

static bool take_reply(struct lever *lever, double now_s, struct error *error)
{
    const char *hint = lever->leased ? RESTORE_HINT : "";
    bool may_return;
    json_t *reply;

    switch (link_receive(&lever->daemon, &reply)) {
    case LINK_ENDED:
        error_set(error, false, "wattshedd has stopped%s", hint);
        return go_away(lever, lever->terms.restarts, now_s, error);
    case NOTHING_YET:
        return !(lever->waiting || lever->claiming) ||
               now_s - lever->asked_s < (lever->leased ? CLOCK_PATIENCE_S : LEASE_PATIENCE_S) ||
               fail(error, "wattshedd is not answering%s", hint);
    case ARRIVED:
        break;
    }
    if (read_lease_ended(reply, &may_return)) {
        error_set(error, false, "%s", read_trouble(reply));
        json_decref(reply);
        return go_away(lever, may_return, now_s, error);
    }
    if (lever->claiming) {
        lever->ration = read_ration(reply);
        lever->claiming = false;
        json_decref(reply);
        return true;
    }
    if (lever->waits_for_limit) {
        take_limit_reply(lever, reply);
        return true;
    }
    if (lever->waits_for_memory)
        return take_memory_reply(lever, reply, now_s, error);
    if (!lever->leased) {
        lever->leeway = read_leeway(reply);
        lever->terms = read_lease_terms(reply);
    }

    bool done = message_type(reply) == MESSAGE_DONE ||
                fail(error, "%s%s", read_trouble(reply), lever->asked_mhz ? "" : hint);
    json_decref(reply);
    if (done && lever->leased) {
        tally_add(&lever->switch_s, now_s - lever->asked_s);
        lever->usual_switch_s += (now_s - lever->asked_s - lever->usual_switch_s) / 8;
    }
    lever->leased = done;
    lever->waiting = lever->away = false;
    return done;
}

static void send_claims(struct lever *lever, double now_s)
{
    if (!lever->terms.in_site || !*lever->run || lever->claiming || now_s < lever->claims_due_s)
        return;
    tell(lever, message_claims(lever->run, &lever->claims), now_s);
    lever->claiming = true;
    lever->asked_s = now_s;
    lever->claims_due_s = now_s + CLAIM_PERIOD_S;
}

static void send_wishes(struct lever *lever, double now_s)
{
    double silence_s = lever->terms.silence_s;

    if (lever->memory_refused)
        lever->wanted_memory_mhz = 0;
    if (lever->leeway.found_limit_w && lever->wanted_w != lever->asked_w) {
        lever->asked_w = lever->wanted_w;
        lever->waits_for_limit = true;
        ask(lever, message_limit(lever->asked_w), now_s);
    } else if (lever->wanted_mhz != lever->asked_mhz) {
        lever->asked_mhz = lever->wanted_mhz;
        ask(lever, message_clock(allowed_mhz(lever, lever->asked_mhz)), now_s);
    } else if (lever->wanted_memory_mhz != lever->asked_memory_mhz) {
        lever->asked_memory_mhz = lever->wanted_memory_mhz;
        lever->waits_for_memory = true;
        ask(lever, message_memory(lever->asked_memory_mhz), now_s);
    } else if (silence_s > 0 && now_s - lever->spoke_s > silence_s / BEATS_IN_A_SILENCE) {
        tell(lever, message_of_type(MESSAGE_BEAT), now_s);
    }
}

bool lever_poll(struct lever *lever, double now_s, struct error *error)
{
    if (!lever->daemon.self)
        return true;

    bool is_cut_off = lever->away && !lever->waiting;
    if (!(is_cut_off ? try_to_return(lever, now_s, error) : take_reply(lever, now_s, error))) {
        lever_release(lever);
        return false;
    }
    if (lever->leased && !lever->waiting) {
        send_claims(lever, now_s);
        send_wishes(lever, now_s);
    }
    return true;
}

void lever_release(struct lever *lever)
{
    link_close(&lever->daemon);
    lose_lease(lever);
    lever->away = false;
}
