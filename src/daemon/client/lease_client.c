#include "daemon/client/lease_client.h"

#include <string.h>

#include "base/channel.h"
#include "base/text.h"

/* A daemon's first lease can wait behind the driver starting up. */
#define LEASE_TIMEOUT_S 30
#define CLOCK_TIMEOUT_S 5
#define RESTART_TIMEOUT_S 120
#define REPEAT_S 0.1 /* of a request that was deferred */
#define REDIAL_S 0.25
#define CLAIM_PERIOD_S 0.2
enum { BEATS_IN_A_SILENCE = 5 };

#define RESTORE_HINT " (if a clock stays locked, run sudo wattshedd --restore)"

static void send_message(struct lease_client *client, json_t *message, double now_s)
{
    link_send(&client->daemon, message);
    client->spoke_s = now_s;
}

static void ask(struct lease_client *client, json_t *request, double now_s)
{
    client->request = message_type(request);
    send_message(client, request, now_s);
    client->waiting = true;
    client->asked_s = now_s;
}

void lease_client_request_lease(struct lease_client *client, const char *uuid, double now_s)
{
    TEXT_COPY(client->uuid, uuid);
    ask(client, message_lease(uuid), now_s);
}

/* The nearest clock that the lease allows and that is no slower. Without a lease, `mhz` itself. */
static int allowed_mhz(const struct lease_client *client, int mhz)
{
    struct setting_range range = client->setting_range;

    if (!mhz || !range.top_mhz)
        return mhz;
    return mhz > range.top_mhz ? 0 : max_int(mhz, range.low_mhz);
}

bool lease_client_trim_clocks(const struct lease_client *client, struct gpu_facts *gpu)
{
    int listed = gpu->clock_count;

    gpu->clock_count = min_int(listed, 1);
    for (int i = 1; i < listed; i++)
        if (allowed_mhz(client, gpu->core_mhz[i]) == gpu->core_mhz[i])
            gpu->core_mhz[gpu->clock_count++] = gpu->core_mhz[i];
    return gpu->clock_count < listed;
}

static bool are_same_claims(const struct job_claims *a, const struct job_claims *b)
{
    bool same = a->pausable == b->pausable && a->paused == b->paused && a->stop_s == b->stop_s &&
                a->point_count == b->point_count;

    for (int i = 0; same && i < a->point_count; i++)
        same = a->points[i].power_w == b->points[i].power_w &&
               a->points[i].throughput == b->points[i].throughput;
    return same;
}

void lease_client_claim(struct lease_client *client, const char *run,
                        const struct job_claims *claims)
{
    if (strcmp(run, client->run) == 0 && are_same_claims(claims, &client->claims))
        return;
    TEXT_COPY(client->run, run);
    client->claims = *claims;
    client->claims_due_s = 0;
}

static void lose_lease(struct lease_client *client)
{
    client->leased = client->claiming = false;
    client->power_cap = (struct power_cap){0};
}

/* The lease is over, for the reason in `error`. Returns whether to wait for another. */
static bool await_restart(struct lease_client *client, bool may_return, double now_s,
                          const struct error *error)
{
    if (!may_return || !channel_can_redial(&client->daemon))
        return false;
    if (!client->away) {
        client->absence = *error;
        client->left_s = now_s;
    }
    client->away = true;
    lose_lease(client);
    client->waiting = false;
    client->asked_mhz = client->asked_memory_mhz = client->asked_w = 0;
    return true;
}

static bool try_to_reconnect(struct lease_client *client, double now_s, struct error *error)
{
    if (wait_timer_waited_s(&client->wait_timer, client->left_s) > RESTART_TIMEOUT_S)
        return fail(error, "%s", client->absence.text);
    if (now_s - client->dialled_s < REDIAL_S)
        return true;
    client->dialled_s = now_s;
    if (channel_redial(&client->daemon))
        ask(client, message_lease(client->uuid), now_s);
    return true;
}

/* A GPU that takes no power limit still has its clock, and keeps the limit that it has. */
static void take_limit_reply(struct lease_client *client, const json_t *reply)
{
    if (message_type(reply) == MESSAGE_DONE) {
        client->has_limited = true;
    } else {
        error_set(&client->limit_trouble, false, "%s", read_trouble(reply));
        client->setting_range.least_limit_w = client->setting_range.found_limit_w = 0;
    }
}

/* A GPU that cannot lock its memory clock, as Hopper cannot, still has its core clock. */
static bool take_memory_reply(struct lease_client *client, const json_t *reply, double now_s,
                              struct error *error)
{
    bool has_changed = client->memory_switch_s > 0;

    if (message_type(reply) == MESSAGE_DONE) {
        client->memory_switch_s +=
            (now_s - client->asked_s - client->memory_switch_s) / (has_changed ? 8 : 1);
        return true;
    }
    error_set(&client->memory_trouble, false, "%s", read_trouble(reply));
    client->memory_refused = true;
    return client->asked_memory_mhz || !has_changed || fail(error, "%s", read_trouble(reply));
}

static bool take_reply(struct lease_client *client, const json_t *reply, double now_s,
                       struct error *error)
{
    enum message_type request = client->waiting ? client->request : MESSAGE_CLOCK;
    bool may_return;

    if (read_lease_ended(reply, &may_return)) {
        error_set(error, false, "%s", read_trouble(reply));
        return await_restart(client, may_return, now_s, error);
    }
    if (client->claiming) {
        client->power_cap = read_power_cap(reply);
        client->claiming = false;
        return true;
    }
    client->waiting = client->away = false;
    if (request == MESSAGE_MEMORY)
        return take_memory_reply(client, reply, now_s, error);
    if (request == MESSAGE_LIMIT) {
        take_limit_reply(client, reply);
        return true;
    }
    if (client->needs_no_clock && read_locked_by_hand(reply)) {
        error_set(&client->clock_trouble, false, "%s", read_trouble(reply));
        return true;
    }
    if (!client->leased) {
        client->setting_range = read_setting_range(reply);
        client->terms = read_lease_terms(reply);
    }
    if (message_type(reply) != MESSAGE_DONE)
        return fail(error, "%s%s", read_trouble(reply),
                    client->leased && !client->asked_mhz ? RESTORE_HINT : "");
    client->deferred = read_deferred(reply);
    if (client->leased && !client->deferred)
        tally_add(&client->switch_s, now_s - client->asked_s);
    client->leased = true;
    return true;
}

static bool receive(struct lease_client *client, double now_s, struct error *error)
{
    const char *hint = client->leased ? RESTORE_HINT : "";
    double timeout_s = client->leased ? CLOCK_TIMEOUT_S : LEASE_TIMEOUT_S;
    json_t *reply;
    enum arrival arrival = link_receive(&client->daemon, &reply);

    if (arrival == LINK_ENDED) {
        error_set(error, false, "wattshedd has stopped%s", hint);
        return await_restart(client, client->terms.restarts, now_s, error);
    }
    if (arrival == NOTHING_YET)
        return !(client->waiting || client->claiming) ||
               wait_timer_waited_s(&client->wait_timer, client->asked_s) < timeout_s ||
               fail(error, "wattshedd is not answering%s", hint);
    bool ok = take_reply(client, reply, now_s, error);

    json_decref(reply);
    return ok;
}

static void send_claims(struct lease_client *client, double now_s)
{
    if (!client->terms.in_site || !*client->run || client->claiming || now_s < client->claims_due_s)
        return;
    send_message(client, message_claims(client->run, &client->claims), now_s);
    client->claiming = true;
    client->asked_s = now_s;
    client->claims_due_s = now_s + CLAIM_PERIOD_S;
}

static void send_wanted(struct lease_client *client, double now_s)
{
    double silence_s = client->terms.silence_s;

    if (*client->clock_trouble.text)
        client->wanted_mhz = 0;
    if (client->memory_refused)
        client->wanted_memory_mhz = 0;
    if (client->setting_range.found_limit_w && client->wanted_w != client->asked_w) {
        client->asked_w = client->wanted_w;
        ask(client, message_limit(client->asked_w), now_s);
    } else if (client->wanted_mhz != client->asked_mhz ||
               (client->deferred && now_s - client->spoke_s > REPEAT_S)) {
        client->asked_mhz = client->wanted_mhz;
        client->deferred = false;
        ask(client, message_clock(allowed_mhz(client, client->asked_mhz)), now_s);
    } else if (client->wanted_memory_mhz != client->asked_memory_mhz) {
        client->asked_memory_mhz = client->wanted_memory_mhz;
        ask(client, message_memory(client->asked_memory_mhz), now_s);
    } else if (silence_s > 0 && now_s - client->spoke_s > silence_s / BEATS_IN_A_SILENCE) {
        send_message(client, message_of_type(MESSAGE_BEAT), now_s);
    }
}

bool lease_client_poll(struct lease_client *client, double now_s, struct error *error)
{
    if (!client->daemon.self)
        return true;
    wait_timer_tick(&client->wait_timer, now_s);

    bool is_cut_off = client->away && !client->waiting;
    if (!(is_cut_off ? try_to_reconnect(client, now_s, error) : receive(client, now_s, error))) {
        lease_client_release(client);
        return false;
    }
    if (client->leased && !client->waiting) {
        send_claims(client, now_s);
        send_wanted(client, now_s);
    }
    return true;
}

void lease_client_release(struct lease_client *client)
{
    link_close(&client->daemon);
    lose_lease(client);
    client->away = false;
}
