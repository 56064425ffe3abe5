#include "daemon/client/requests.h"

#include <stdint.h>
#include <string.h>

#include "base/message_fields.h"
#include "policy/pause_barrier.h"

#define SAVING_MAX_J 1e13

json_t *message_lease(const char *uuid)
{
    return message_make(MESSAGE_LEASE, json_pack("{ss}", "gpu", uuid));
}

const char *read_gpu(const json_t *message)
{
    return json_string_value(json_object_get(message, "gpu"));
}

json_t *message_leased(struct setting_range range, struct lease_terms terms)
{
    return message_make(MESSAGE_DONE,
                        json_pack("{si si si si sf sb sb}", "least_limit_w", range.least_limit_w,
                                  "most_limit_w", range.found_limit_w, "low_mhz", range.low_mhz,
                                  "top_mhz", range.top_mhz, "silence_s", terms.silence_s,
                                  "restarts", terms.restarts, "in_site", terms.in_site));
}

struct setting_range read_setting_range(const json_t *message)
{
    return (struct setting_range){
        .least_limit_w = max_int(count_at(message, "least_limit_w", GPU_MAX_W), 0),
        .found_limit_w = max_int(count_at(message, "most_limit_w", GPU_MAX_W), 0),
        .low_mhz = max_int(count_at(message, "low_mhz", CLOCK_MAX_MHZ), 0),
        .top_mhz = max_int(count_at(message, "top_mhz", CLOCK_MAX_MHZ), 0),
    };
}

struct lease_terms read_lease_terms(const json_t *message)
{
    return (struct lease_terms){fmax(amount_at(message, "silence_s"), 0),
                                json_is_true(json_object_get(message, "restarts")),
                                json_is_true(json_object_get(message, "in_site"))};
}

json_t *message_limit(int limit_w)
{
    return message_make(MESSAGE_LIMIT, json_pack("{si}", "limit_w", limit_w));
}

int read_limit(const json_t *message)
{
    return count_at(message, "limit_w", GPU_MAX_W);
}

json_t *message_clock(int core_mhz)
{
    return message_make(MESSAGE_CLOCK, json_pack("{si}", "core_mhz", core_mhz));
}

int read_clock(const json_t *message)
{
    return count_at(message, "core_mhz", CLOCK_MAX_MHZ);
}

json_t *message_memory(int memory_mhz)
{
    return message_make(MESSAGE_MEMORY, json_pack("{si}", "memory_mhz", memory_mhz));
}

int read_memory(const json_t *message)
{
    return count_at(message, "memory_mhz", CLOCK_MAX_MHZ);
}

json_t *message_locked_by_hand(const char *text)
{
    json_t *message = message_trouble(text);

    json_object_set_new(message, "locked_by_hand", json_true());
    return message;
}

json_t *message_deferred(void)
{
    return message_make(MESSAGE_DONE, json_pack("{sb}", "deferred", true));
}

bool read_deferred(const json_t *message)
{
    return json_is_true(json_object_get(message, "deferred"));
}

bool read_locked_by_hand(const json_t *message)
{
    return json_is_true(json_object_get(message, "locked_by_hand"));
}

json_t *message_superseded(void)
{
    return message_make(MESSAGE_DONE, json_pack("{sb}", "superseded", true));
}

json_t *message_lease_ended(const char *text, bool may_ask_again)
{
    json_t *message = message_trouble(text);

    json_object_set_new(message, "ask_again", json_boolean(may_ask_again));
    return message;
}

bool read_lease_ended(const json_t *message, bool *may_ask_again)
{
    const json_t *again = json_object_get(message, "ask_again");

    *may_ask_again = json_is_true(again);
    return json_is_boolean(again);
}

json_t *message_reset(const struct reset *reset)
{
    return message_make(MESSAGE_RESET, json_pack("{ss sI sI sI}", "gpu", reset->gpu, "ended_job",
                                                 (json_int_t)reset->ended_job, "next_job",
                                                 (json_int_t)reset->next_job, "next_user",
                                                 (json_int_t)reset->next_user));
}

/* 0 if it is left out. */
static long id_at(const json_t *message, const char *key)
{
    const json_t *value = json_object_get(message, key);

    return value ? count_in(value, UINT32_MAX) : 0;
}

bool read_reset(const json_t *message, struct reset *reset)
{
    *reset = (struct reset){read_gpu(message), id_at(message, "ended_job"),
                            id_at(message, "next_job"), id_at(message, "next_user")};
    return reset->gpu && reset->ended_job >= 0 && reset->next_job >= 0 && reset->next_user >= 0;
}

json_t *message_saving(const char *uuid, struct estimate added_j)
{
    return message_make(MESSAGE_SAVING,
                        json_pack("{ss sf so*}", "gpu", uuid, "added_j", added_j.value,
                                  "added_margin_j", json_real(added_j.margin)));
}

struct estimate read_saving(const json_t *message)
{
    return (struct estimate){
        number_in(json_object_get(message, "added_j"), -SAVING_MAX_J, SAVING_MAX_J),
        number_in(json_object_get(message, "added_margin_j"), -SAVING_MAX_J, SAVING_MAX_J),
    };
}

/* The counters are root's because fine readings can give away what a processor computes. */
json_t *message_host_count(struct host_count count)
{
    return message_make(MESSAGE_DONE,
                        json_pack("{sI sI sI sI}",                               //
                                  "since_ms", (json_int_t)(1e3 * count.since_s), //
                                  "at_ms", (json_int_t)(1e3 * count.at_s),       //
                                  "cpu_j", (json_int_t)count.used_j[HOST_CPU],   //
                                  "memory_j", (json_int_t)count.used_j[HOST_MEMORY]));
}

bool read_host_count(const json_t *message, struct host_count *count)
{
    *count = (struct host_count){amount_at(message, "since_ms") / 1e3,
                                 amount_at(message, "at_ms") / 1e3,
                                 {amount_at(message, "cpu_j"), amount_at(message, "memory_j")}};
    return message_type(message) == MESSAGE_DONE &&
           !isnan(count->since_s + count->at_s + count->used_j[HOST_CPU] +
                  count->used_j[HOST_MEMORY]);
}

json_t *message_result(json_t *result)
{
    return message_make(MESSAGE_DONE, json_pack("{so}", "result", result));
}

json_t *read_result(const json_t *message)
{
    return message_type(message) == MESSAGE_DONE ? json_object_get(message, "result") : NULL;
}

json_t *json_of_claims(const struct job_claims *claims)
{
    json_t *curve = json_array();

    for (int i = 0; i < claims->point_count; i++)
        json_array_append_new(
            curve, json_pack("[ff]", claims->points[i].power_w, claims->points[i].throughput));
    return json_pack("{sb sb so so*}", "pausable", claims->pausable, "paused", claims->paused,
                     "curve", curve, "stop_s",
                     claims->stop_s > 0 ? json_real(claims->stop_s) : NULL);
}

/* Keeps no curve unless all of it is sound. */
void read_claims(const json_t *fields, struct job_claims *claims)
{
    const json_t *curve = json_object_get(fields, "curve");
    size_t count = json_array_size(curve);
    bool sound = count <= JOB_POINTS_MAX;

    *claims = (struct job_claims){
        .pausable = json_is_true(json_object_get(fields, "pausable")),
        .paused = json_is_true(json_object_get(fields, "paused")),
        .stop_s = fmax(number_in(json_object_get(fields, "stop_s"), 0, STOP_MAX_S), 0)};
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
