#include "rank/site_client.h"

void site_client_hear(struct site_client *site_client, const json_t *message, double now_s)
{
    struct site_order site_order;

    if (!read_site_order(message, &site_order))
        return;
    site_client->site_order = site_order;
    gate_shut(&site_client->gate, site_order.pause_step, now_s + PAUSE_LIFE_S);
}

static bool is_news(const struct site_client *site_client, const struct cap_status *now)
{
    const struct cap_status *told = &site_client->told;
    bool is_pausing = now->power_cap.pause || site_client->site_order.pause_step;

    return !site_client->has_told || now->leased != told->leased || now->waiting != told->waiting ||
           now->power_cap.limit_w != told->power_cap.limit_w ||
           now->power_cap.top_w != told->power_cap.top_w ||
           now->power_cap.pause != told->power_cap.pause ||
           (is_pausing && now->next_step != told->next_step);
}

void site_client_poll(struct site_client *site_client, struct lease_client *lease_client,
                      const struct link *leader, bool is_idle)
{
    if (!lease_client->terms.in_site && !*site_client->site_order.run)
        return;
    if (!lease_client->leased)
        gate_shut(&site_client->gate, 0, 0);

    struct cap_status cap_status = {lease_client->leased, lease_client->power_cap,
                                    site_client->gate.next_step,
                                    site_client->gate.waiting && is_idle};
    struct job_claims claims = site_client->site_order.claims;

    claims.paused &= cap_status.waiting;
    lease_client_claim(lease_client, site_client->site_order.run, &claims);
    if (is_news(site_client, &cap_status)) {
        link_send(leader, message_cap_status(&cap_status));
        site_client->told = cap_status;
        site_client->has_told = true;
    }
}
