/* The messages of `run --kernels`. */
#include "rank/messages.h"

#include <inttypes.h>
#include <math.h>

#include "base/message_fields.h"
#include "base/text.h"

#define LAUNCH_MAX_NS 1000000000000

struct key {
    char text[12];
};

static struct key key_of(uint32_t identity)
{
    struct key key;

    text_format(key.text, sizeof key.text, "%" PRIu32, identity);
    return key;
}

/* Names can be long, so each is sent once. */
static bool write_launch(const struct timed_launch *launch, json_t *names, json_t *rows)
{
    struct key key = key_of(launch->identity);
    json_int_t time_ns = llround(clamp(1e9 * launch->time_s, 1, LAUNCH_MAX_NS));

    return (json_object_get(names, key.text) ||
            json_object_set_new(names, key.text, json_string(launch->name)) == 0) &&
           json_array_append_new(rows, json_pack("[II]", (json_int_t)launch->identity, time_ns)) ==
               0;
}

json_t *message_timing(const struct timing *timing)
{
    json_t *names = json_object(), *rows = json_array(), *message = NULL;
    int written = 0;

    while (written < timing->count && write_launch(&timing->launches[written], names, rows))
        written++;
    if (written == timing->count)
        message = message_make(MESSAGE_KERNELS,
                               json_pack("{s{si si si sO sO}}", "timing", "order", timing->order,
                                         "stage", timing->op.stage, "pass", timing->op.pass,
                                         "names", names, "launches", rows));
    json_decref(names);
    json_decref(rows);
    return message;
}

static bool read_launch(const json_t *row, const json_t *names, struct timed_launch *launch)
{
    long identity = count_in(json_array_get(row, 0), UINT32_MAX);
    long time_ns = count_in(json_array_get(row, 1), LAUNCH_MAX_NS);

    *launch = (struct timed_launch){
        .name = json_string_value(json_object_get(names, key_of((uint32_t)identity).text)),
        .identity = (uint32_t)identity,
        .time_s = (double)time_ns / 1e9,
    };
    return identity >= 0 && time_ns > 0 && launch->name;
}

bool read_timing(const json_t *message, struct arena *arena, struct timing *timing)
{
    const json_t *fields = json_object_get(message, "timing");
    const json_t *rows = json_object_get(fields, "launches");
    int pass = count_at(fields, "pass", PASS_COUNT - 1);
    size_t count = json_array_size(rows);

    if (pass < 0 || count == 0 || count > TIMED_LAUNCHES_MAX)
        return false;
    *timing = (struct timing){
        .order = count_at(fields, "order", INT32_MAX),
        .op = {count_at(fields, "stage", STAGES_MAX - 1), (enum pass)pass, 0},
        .count = (int)count,
        .launches = NEW(arena, struct timed_launch, count),
    };
    for (size_t i = 0; timing->launches && i < count; i++)
        if (!read_launch(json_array_get(rows, i), json_object_get(fields, "names"),
                         &timing->launches[i]))
            return false;
    return timing->launches && timing->order >= 0 && timing->op.stage >= 0;
}

json_t *message_untraced(const char *reason)
{
    return message_make(MESSAGE_KERNELS, json_pack("{ss}", "untraced", reason));
}

const char *read_untraced(const json_t *message)
{
    return json_string_value(json_object_get(message, "untraced"));
}

static int count_checks(const struct signature *signature)
{
    return signature->launches ? signature_check_at(signature, signature->launches) + 1 : 0;
}

/* A row that memory cannot hold is left out, and the reader then finds too few. */
json_t *message_region_schedule(const struct region_schedule *schedule)
{
    json_t *checks = json_array(), *requests = json_array();

    for (int i = 0; i < count_checks(&schedule->signature); i++)
        json_array_append_new(checks, json_integer(schedule->signature.checks[i]));
    for (const struct clock_request *request = schedule->requests;
         request < schedule->requests + schedule->request_count; request++)
        json_array_append_new(requests, json_pack("[fiii]", request->at_s, request->clocks.core_mhz,
                                                  request->clocks.memory_mhz, request->after));
    return message_make(MESSAGE_KERNELS,
                        json_pack("{s{si si so si so sf}}", "score", "id", schedule->id, "launches",
                                  schedule->signature.launches, "checks", checks, "cue_count",
                                  schedule->request_count, "cues", requests, "release_s",
                                  lesser(schedule->release_s, TIME_MAX_S)));
}

static bool read_signature(const json_t *fields, struct signature *signature)
{
    signature->launches = count_at(fields, "launches", TIMED_LAUNCHES_MAX);
    if (signature->launches < 0)
        return false;
    for (int i = 0; i < count_checks(signature); i++) {
        long check = count_in(json_array_get(json_object_get(fields, "checks"), i), UINT32_MAX);
        if (check < 0)
            return false;
        signature->checks[i] = (uint32_t)check;
    }
    return true;
}

static bool read_clock_request(const json_t *row, struct clock_request *request)
{
    *request = (struct clock_request){
        .at_s = number_in(json_array_get(row, 0), 0, TIME_MAX_S),
        .clocks = {(int)count_in(json_array_get(row, 1), CLOCK_MAX_MHZ),
                   (int)count_in(json_array_get(row, 2), CLOCK_MAX_MHZ)},
        .after = (int)count_in(json_array_get(row, 3), TIMED_LAUNCHES_MAX),
    };
    return request->at_s >= 0 && request->clocks.core_mhz >= 0 && request->clocks.memory_mhz >= 0 &&
           request->after >= 0;
}

bool read_region_schedule(const json_t *message, struct region_schedule *schedule)
{
    const json_t *fields = json_object_get(message, "score");

    schedule->id = count_at(fields, "id", INT32_MAX);
    schedule->request_count = count_at(fields, "cue_count", CLOCK_REQUESTS_MAX);
    schedule->release_s = amount_at(fields, "release_s");
    for (int i = 0; i < schedule->request_count; i++)
        if (!read_clock_request(json_array_get(json_object_get(fields, "cues"), i),
                                &schedule->requests[i]))
            return false;
    return schedule->id > 0 && schedule->request_count > 0 && schedule->release_s >= 0 &&
           read_signature(fields, &schedule->signature);
}
