#include "daemon/client/claims.h"

#include <string.h>

#include "base/message_fields.h"

json_t *json_of_claims(const struct job_claims *claims)
{
    json_t *curve = json_array();

    for (int i = 0; i < claims->point_count; i++)
        json_array_append_new(
            curve, json_pack("[ff]", claims->points[i].power_w, claims->points[i].throughput));
    return json_pack("{sb sb so}", "pausable", claims->pausable, "paused", claims->paused, "curve",
                     curve);
}

/* Keeps no curve unless all of it is sound. */
void read_claims(const json_t *fields, struct job_claims *claims)
{
    const json_t *curve = json_object_get(fields, "curve");
    size_t count = json_array_size(curve);
    bool sound = count <= JOB_POINTS_MAX;

    *claims = (struct job_claims){.pausable = json_is_true(json_object_get(fields, "pausable")),
                                  .paused = json_is_true(json_object_get(fields, "paused"))};
    for (size_t i = 0; sound && i < count; i++) {
        const json_t *row = json_array_get(curve, i);
        struct power_point *point = &claims->points[i];

        *point = (struct power_point){number_in(json_array_get(row, 0), 1, GPU_MAX_W),
                                      number_in(json_array_get(row, 1), 1e-12, 1e15)};
        sound = point->throughput > 0 && point->power_w > (i ? point[-1].power_w : 0);
    }
    claims->point_count = sound ? (int)count : 0;
}

json_t *message_claims(const char *run, const struct job_claims *claims)
{
    return message_make(MESSAGE_CLAIMS,
                        json_pack("{ss so}", "run", run, "claims", json_of_claims(claims)));
}

const char *read_claims_request(const json_t *message, struct job_claims *claims)
{
    const char *run = json_string_value(json_object_get(message, "run"));

    read_claims(json_object_get(message, "claims"), claims);
    return run && *run && strlen(run) < RUN_NAME_SIZE && !run[strspn(run, NAME_LETTERS)] ? run
                                                                                         : NULL;
}

json_t *message_power_cap(struct power_cap power_cap)
{
    return message_make(MESSAGE_DONE, json_pack("{si si sb}", "limit_w", power_cap.limit_w, "top_w",
                                                power_cap.top_w, "pause", power_cap.pause));
}

struct power_cap read_power_cap(const json_t *message)
{
    return (struct power_cap){max_int(count_at(message, "limit_w", GPU_MAX_W), 0),
                              max_int(count_at(message, "top_w", GPU_MAX_W), 0),
                              json_is_true(json_object_get(message, "pause"))};
}
