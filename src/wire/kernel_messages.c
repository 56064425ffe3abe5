#include "wire/kernel_messages.h"

#include <inttypes.h>

#include "wire/fields.h"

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
        message =
            seal(MESSAGE_KERNELS, json_pack("{s{si si si sO sO}}", "timing", "order", timing->order,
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
    return seal(MESSAGE_KERNELS, json_pack("{ss}", "untraced", reason));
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
json_t *message_score(const struct score *score)
{
    json_t *checks = json_array(), *cues = json_array();

    for (int i = 0; i < count_checks(&score->signature); i++)
        json_array_append_new(checks, json_integer(score->signature.checks[i]));
    for (const struct cue *cue = score->cues; cue < score->cues + score->cue_count; cue++)
        json_array_append_new(cues, json_pack("[fiii]", cue->at_s, cue->clocks.core_mhz,
                                              cue->clocks.memory_mhz, cue->after));
    return seal(MESSAGE_KERNELS, json_pack("{s{si si so si so sf}}", "score", "id", score->id,
                                           "launches", score->signature.launches, "checks", checks,
                                           "cue_count", score->cue_count, "cues", cues, "release_s",
                                           lesser(score->release_s, TIME_MAX_S)));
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

static bool read_cue(const json_t *row, struct cue *cue)
{
    *cue = (struct cue){
        .at_s = number_in(json_array_get(row, 0), 0, TIME_MAX_S),
        .clocks = {(int)count_in(json_array_get(row, 1), CLOCK_MAX_MHZ),
                   (int)count_in(json_array_get(row, 2), CLOCK_MAX_MHZ)},
        .after = (int)count_in(json_array_get(row, 3), TIMED_LAUNCHES_MAX),
    };
    return cue->at_s >= 0 && cue->clocks.core_mhz >= 0 && cue->clocks.memory_mhz >= 0 &&
           cue->after >= 0;
}

bool read_score(const json_t *message, struct score *score)
{
    const json_t *fields = json_object_get(message, "score");

    score->id = count_at(fields, "id", INT32_MAX);
    score->cue_count = count_at(fields, "cue_count", CUES_MAX);
    score->release_s = measure_at(fields, "release_s");
    for (int i = 0; i < score->cue_count; i++)
        if (!read_cue(json_array_get(json_object_get(fields, "cues"), i), &score->cues[i]))
            return false;
    return score->id > 0 && score->cue_count > 0 && score->release_s >= 0 &&
           read_signature(fields, &score->signature);
}
