#include "job/lever.h"

#include "wire/requests.h"

/* A daemon's first lease can wait behind the driver starting up. */
#define LEASE_PATIENCE_S 30
#define CLOCK_PATIENCE_S 5

static void ask(struct lever *lever, json_t *request, double now_s)
{
    link_send(&lever->daemon, request);
    lever->waiting = true;
    lever->asked_s = now_s;
}

void lever_request_lease(struct lever *lever, const char *uuid, double now_s)
{
    ask(lever, message_lease(uuid), now_s);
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
    if (stuck)
        error_set(error, false, "%s", read_trouble(reply));
    json_decref(reply);
    lever->memory_refused |= !done;
    lever->waiting = lever->waits_for_memory = false;
    return !stuck;
}

static bool take_reply(struct lever *lever, double now_s, struct error *error)
{
    const char *hint =
        lever->leased ? " (if a clock stays locked, run sudo wattshedd --restore)" : "";
    json_t *reply;

    switch (link_receive(&lever->daemon, &reply)) {
    case LINK_ENDED:
        return fail(error, "wattshedd has stopped%s", hint);
    case NOTHING_YET:
        return !lever->waiting ||
               now_s - lever->asked_s < (lever->leased ? CLOCK_PATIENCE_S : LEASE_PATIENCE_S) ||
               fail(error, "wattshedd is not answering%s", hint);
    case ARRIVED:
        break;
    }
    if (lever->waits_for_limit) {
        take_limit_reply(lever, reply);
        return true;
    }
    if (lever->waits_for_memory)
        return take_memory_reply(lever, reply, now_s, error);
    if (!lever->leased)
        lever->leeway = read_granted(reply);

    bool done = message_type(reply) == MESSAGE_DONE ||
                fail(error, "%s%s", read_trouble(reply), lever->asked_mhz ? "" : hint);
    json_decref(reply);
    if (done && lever->leased) {
        tally_add(&lever->switch_s, now_s - lever->asked_s);
        lever->usual_switch_s += (now_s - lever->asked_s - lever->usual_switch_s) / 8;
    }
    lever->leased = done;
    lever->waiting = false;
    return done;
}

bool lever_poll(struct lever *lever, double now_s, struct error *error)
{
    if (!lever->daemon.self)
        return true;
    if (!take_reply(lever, now_s, error)) {
        lever_release(lever);
        return false;
    }
    if (!lever->leased || lever->waiting)
        return true;
    if (lever->memory_refused)
        lever->wanted_memory_mhz = 0;
    if (lever->leeway.found_limit_w && lever->wanted_w != lever->asked_w) {
        lever->asked_w = lever->wanted_w;
        lever->waits_for_limit = true;
        ask(lever, message_limit(lever->asked_w), now_s);
    } else if (lever->wanted_mhz != lever->asked_mhz) {
        lever->asked_mhz = lever->wanted_mhz;
        ask(lever, message_clock(lever->asked_mhz), now_s);
    } else if (lever->wanted_memory_mhz != lever->asked_memory_mhz) {
        lever->asked_memory_mhz = lever->wanted_memory_mhz;
        lever->waits_for_memory = true;
        ask(lever, message_memory(lever->asked_memory_mhz), now_s);
    }
    return true;
}

void lever_release(struct lever *lever)
{
    link_close(&lever->daemon);
    lever->leased = false;
}
