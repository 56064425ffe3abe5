#include "rank/cap_messages.h"

#include "base/message_fields.h"
#include "base/text.h"

#define STEP_MAX (INT64_MAX / 2)

json_t *message_cap_status(const struct cap_status *cap_status)
{
    const struct power_cap *power_cap = &cap_status->power_cap;

    return seal(MESSAGE_CAP_STATUS,
                json_pack("{sb si si sb sI sb}", "leased", cap_status->leased, "limit_w",
                          power_cap->limit_w, "top_w", power_cap->top_w, "pause", power_cap->pause,
                          "next_step", (json_int_t)cap_status->next_step, "waiting",
                          cap_status->waiting));
}

bool read_cap_status(const json_t *message, struct cap_status *cap_status)
{
    *cap_status = (struct cap_status){
        .leased = json_is_true(json_object_get(message, "leased")),
        .power_cap = read_power_cap(message),
        .next_step = count_in(json_object_get(message, "next_step"), STEP_MAX),
        .waiting = json_is_true(json_object_get(message, "waiting")),
    };
    return cap_status->next_step >= 0;
}

json_t *message_site_order(const struct site_order *site_order)
{
    return seal(MESSAGE_SITE_ORDER, json_pack("{ss so sI}", "run", site_order->run, "claims",
                                              json_of_claims(&site_order->claims), "pause_step",
                                              (json_int_t)site_order->pause_step));
}

bool read_site_order(const json_t *message, struct site_order *site_order)
{
    const char *run = read_claims_request(message, &site_order->claims);

    TEXT_COPY(site_order->run, run ? run : "");
    site_order->pause_step = count_in(json_object_get(message, "pause_step"), STEP_MAX);
    return run && site_order->pause_step >= 0;
}
