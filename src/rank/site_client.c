#include "rank/site_client.h"

void site_client_receive(struct site_client *client, struct gate *gate, const json_t *message,
                         double now_s)
{
    struct site_order site_order;

    if (!read_site_order(message, &site_order))
        return;
    client->site_order = site_order;
    gate_shut(gate, site_order.pause_step, now_s + PAUSE_LIFE_S);
}

static bool has_changed(const struct site_client *client, const struct cap_status *now)
{
    const struct cap_status *sent = &client->sent;
    bool is_pausing = now->power_cap.pause || client->site_order.pause_step;

    return !client->has_sent || now->leased != sent->leased || now->waiting != sent->waiting ||
           now->queued != sent->queued || now->power_cap.limit_w != sent->power_cap.limit_w ||
           now->power_cap.top_w != sent->power_cap.top_w ||
           now->power_cap.pause != sent->power_cap.pause ||
           (is_pausing && now->next_step != sent->next_step);
}

void site_client_poll(struct site_client *client, struct gate *gate, struct lease_client *lease,
                      const struct link *session, struct stream_place place)
{
    if (!lease->terms.in_site && !*client->site_order.run)
        return;
    if (!lease->leased)
        gate_shut(gate, 0, 0);

    struct cap_status cap_status = {lease->leased, lease->power_cap, gate->next_step,
                                    gate->waiting && place.is_idle, client->sent.queued};
    struct job_claims claims = client->site_order.claims;

    if (claims.pausable && place.step >= 0)
        cap_status.queued =
            max_int(cap_status.queued, (int)(cap_status.next_step - 1 - place.step));
    claims.paused &= cap_status.waiting;
    lease_client_claim(lease, client->site_order.run, &claims);
    if (has_changed(client, &cap_status)) {
        link_send(session, message_cap_status(&cap_status));
        client->sent = cap_status;
        client->has_sent = true;
    }
}
