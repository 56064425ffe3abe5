#include "job/envoy.h"

void envoy_hear(struct envoy *envoy, const json_t *message, double now_s)
{
    struct brief brief;

    if (!read_brief(message, &brief))
        return;
    envoy->brief = brief;
    gate_shut(&envoy->gate, brief.pause_step, now_s + PAUSE_LIFE_S);
}

static bool is_news(const struct envoy *envoy, const struct standing *now)
{
    const struct standing *told = &envoy->told;
    bool is_pausing = now->ration.pause || envoy->brief.pause_step;

    return !envoy->has_told || now->leased != told->leased || now->waiting != told->waiting ||
           now->ration.limit_w != told->ration.limit_w || now->ration.top_w != told->ration.top_w ||
           now->ration.pause != told->ration.pause ||
           (is_pausing && now->next_step != told->next_step);
}

void envoy_poll(struct envoy *envoy, struct lessee *lessee, const struct link *leader, bool is_idle)
{
    if (!lessee->terms.in_site && !*envoy->brief.run)
        return;
    if (!lessee->leased)
        gate_shut(&envoy->gate, 0, 0);

    struct standing standing = {lessee->leased, lessee->ration, envoy->gate.next_step,
                                envoy->gate.waiting && is_idle};
    struct job_claims claims = envoy->brief.claims;

    claims.paused &= standing.waiting;
    lessee_claim(lessee, envoy->brief.run, &claims);
    if (is_news(envoy, &standing)) {
        link_send(leader, message_standing(&standing));
        envoy->told = standing;
        envoy->has_told = true;
    }
}
