#include "rank/site_client.h"

void gate_shut(struct gate *gate, long step, double until_s)
{
    gate->opens_s = until_s;
    gate->shut_before = step;
}

/* A host that is past the step goes on, and the main session names another. */
bool gate_holds(struct gate *gate, double now_s)
{
    bool holds = gate->next_step && gate->next_step == gate->shut_before && now_s < gate->opens_s;

    if (gate->waiting) {
        gate->waited_s = now_s - gate->since_s;
    } else if (holds) {
        gate->since_s = now_s;
        gate->waiting = true;
    }
    return holds;
}

double gate_pass(struct gate *gate)
{
    double waited_s = gate->waited_s;

    gate->waited_s = 0;
    gate->waiting = false;
    gate->next_step++;
    return waited_s;
}

void site_client_receive(struct site_client *client, const json_t *message, double now_s)
{
    struct site_order site_order;

    if (!read_site_order(message, &site_order))
        return;
    client->site_order = site_order;
    gate_shut(&client->gate, site_order.pause_step, now_s + PAUSE_LIFE_S);
}

static bool has_changed(const struct site_client *client, const struct cap_status *now)
{
    const struct cap_status *sent = &client->sent;
    bool is_pausing = now->power_cap.pause || client->site_order.pause_step;

    return !client->has_sent || now->leased != sent->leased || now->waiting != sent->waiting ||
           now->power_cap.limit_w != sent->power_cap.limit_w ||
           now->power_cap.top_w != sent->power_cap.top_w ||
           now->power_cap.pause != sent->power_cap.pause ||
           (is_pausing && now->next_step != sent->next_step);
}

void site_client_poll(struct site_client *client, struct lease_client *lease,
                      const struct link *session, bool is_idle)
{
    if (!lease->terms.in_site && !*client->site_order.run)
        return;
    if (!lease->leased)
        gate_shut(&client->gate, 0, 0);

    struct cap_status cap_status = {lease->leased, lease->power_cap, client->gate.next_step,
                                    client->gate.waiting && is_idle};
    struct job_claims claims = client->site_order.claims;

    claims.paused &= cap_status.waiting;
    lease_client_claim(lease, client->site_order.run, &claims);
    if (has_changed(client, &cap_status)) {
        link_send(session, message_cap_status(&cap_status));
        client->sent = cap_status;
        client->has_sent = true;
    }
}
