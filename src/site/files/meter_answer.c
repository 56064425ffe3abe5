#include "site/files/meter_answer.h"

#include <math.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/text.h"

#define STEPS_PER_W 1024 /* a power of two, so that sums are exact and the same in any order */

/* Prometheus writes each value as text, which may be "NaN" or "+Inf". */
static double read_value(const json_t *series)
{
    const char *text = json_string_value(json_array_get(json_object_get(series, "value"), 1));
    char *end = NULL;
    double value = text ? strtod(text, &end) : NAN;

    return text && end != text && !*end ? round(value * STEPS_PER_W) / STEPS_PER_W : NAN;
}

/* Returns -1 for none. */
static int find_limit(const json_t *series, const struct names *limits, struct warnings *warnings)
{
    const json_t *labels = json_object_get(series, "metric");
    char name[NAME_MAX_BYTES + 1];

    TEXT_COPY(name, text_at(labels, *text_at(labels, "rack") ? "rack" : "row"));
    text_make_printable(name);

    int limit = *name ? names_find(limits, name) : -1;
    if (!*name && !warnings->count)
        warn(warnings, "some series have no rack or row label, so they are ignored");
    else if (limit < 0 && !warnings->count)
        warn(warnings, "some series are ignored, since --limits does not name \"%.60s\"", name);
    return limit;
}

bool meter_answer_read(const json_t *answer, const struct names *limits,
                       struct meter_reading *readings, struct warnings *warnings,
                       struct error *error)
{
    const json_t *data = json_object_get(answer, "data");
    const json_t *all = json_object_get(data, "result");
    bool has_power = false;
    char reason[200];

    TEXT_COPY(reason, text_at(answer, "error"));
    text_make_printable(reason);
    if (*reason)
        return fail(error, "the query is refused: %s", reason);
    if (!json_is_array(all))
        return fail(error, "the answer is not that of Prometheus");
    if (strcmp(text_at(data, "resultType"), "vector") != 0)
        return fail(error,
                    "the query does not give an instant vector (write one such as pdu_watts)");
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *series = json_array_get(all, i);
        int limit = limits ? find_limit(series, limits, warnings) : 0;
        double power_w = read_value(series);

        if (limit < 0 || power_w <= 0)
            continue;
        readings[limit].power_w += power_w;
        readings[limit].parts++;
        has_power = true;
    }
    if (!has_power && !warnings->count)
        warn(warnings, "the query finds no series above 0 W");
    return true;
}
