#include "wire/brief_messages.h"

#include "base/text.h"
#include "wire/fields.h"
#include "wire/site_messages.h"

#define STEP_MAX (INT64_MAX / 2)

json_t *message_standing(const struct standing *standing)
{
    const struct ration *ration = &standing->ration;

    return seal(MESSAGE_STANDING,
                json_pack("{sb si si sb sI sb}", "leased", standing->leased, "limit_w",
                          ration->limit_w, "top_w", ration->top_w, "pause", ration->pause,
                          "next_step", (json_int_t)standing->next_step, "waiting",
                          standing->waiting));
}

bool read_standing(const json_t *message, struct standing *standing)
{
    *standing = (struct standing){
        .leased = json_is_true(json_object_get(message, "leased")),
        .ration = read_ration(message),
        .next_step = count_in(json_object_get(message, "next_step"), STEP_MAX),
        .waiting = json_is_true(json_object_get(message, "waiting")),
    };
    return standing->next_step >= 0;
}

json_t *message_brief(const struct brief *brief)
{
    return seal(MESSAGE_BRIEF,
                json_pack("{ss so sI}", "run", brief->run, "claims", json_of_claims(&brief->claims),
                          "pause_step", (json_int_t)brief->pause_step));
}

bool read_brief(const json_t *message, struct brief *brief)
{
    const char *run = read_claims_request(message, &brief->claims);

    TEXT_COPY(brief->run, run ? run : "");
    brief->pause_step = count_in(json_object_get(message, "pause_step"), STEP_MAX);
    return run && brief->pause_step >= 0;
}
