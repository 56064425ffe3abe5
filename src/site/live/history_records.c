#include "site/live/history_records.h"

#include <stddef.h>

#include "base/json.h"
#include "base/message_fields.h"
#include "base/text.h"

enum { RECORD_VERSION = 1, READINGS_MAX = 3600, PARTS_MAX = 60000 };

#define LATEST_S 253402300800L /* the year 10000 */
#define AMOUNT_MAX 1e15

static const struct column {
    const char *key;
    size_t offset;
    bool may_be_null;
} columns[] = {
    {"budget_w", offsetof(struct site_sample, budget_w), false},
    {"target_w", offsetof(struct site_sample, target_w), false},
    {"committed_w", offsetof(struct site_sample, committed_w), true},
    {"measured_w", offsetof(struct site_sample, measured_w), false},
    {"unmeasured_w", offsetof(struct site_sample, unmeasured_w), false},
    {"shortfall_w", offsetof(struct site_sample, shortfall_w), false},
    {"other_w", offsetof(struct site_sample, other_w), false},
    {"meter_w", offsetof(struct site_sample, meter_w), true},
};

static double *field_of(struct site_sample *sample, const struct column *column)
{
    return (double *)((char *)sample + column->offset);
}

static json_t *make_record(const char *type, json_t *body)
{
    json_t *record = json_pack("{si ss}", "version", RECORD_VERSION, "type", type);

    if (json_object_update_new(record, body) == 0)
        return record;
    json_decref(record);
    return NULL;
}

static json_t *whole_or_null(double value)
{
    return isfinite(value) ? json_integer(llround(value)) : json_null();
}

/* Takes the list, and gives its one value if it has no other. */
static json_t *shorten(json_t *list)
{
    json_t *first = json_array_get(list, 0);

    for (size_t i = 1; i < json_array_size(list); i++)
        if (!json_equal(json_array_get(list, i), first))
            return list;
    json_incref(first);
    json_decref(list);
    return first;
}

static json_t *write_column(const struct column *column, const struct site_sample *samples,
                            int count)
{
    json_t *list = json_array();

    for (int i = 0; i < count; i++) {
        struct site_sample sample = samples[i];

        sample.committed_w = sample.bounds_hold ? sample.committed_w : NAN;
        sample.unmeasured_w = ceil(sample.unmeasured_w); /* since 0 says that all was measured */
        list = json_append(list, whole_or_null(*field_of(&sample, column)));
    }
    return shorten(list);
}

json_t *record_of_readings(const struct site_sample *samples, int count, bool simulated)
{
    json_t *metered = json_array();

    for (int i = 0; i < count; i++)
        metered = json_append(metered, json_boolean(samples[i].other_is_metered));

    json_t *body = json_pack("{so si sb so}", "from_s", whole_or_null(samples->at_s), "seconds",
                             count, "simulated", simulated, "metered", shorten(metered));
    for (int i = 0; i < COUNT_OF(columns); i++)
        json_object_set_new(body, columns[i].key, write_column(&columns[i], samples, count));
    return make_record("readings", body);
}

json_t *record_of_jobs(const struct job_losses *jobs, struct time_span span, int part)
{
    json_t *rows = json_array();

    for (int i = part * JOBS_IN_A_PART; i < min_int((part + 1) * JOBS_IN_A_PART, jobs->names.count);
         i++) {
        const struct job_loss *job = &jobs->items[i];

        rows = json_append(rows, json_pack("[ssiboo]", jobs->names.items[i], job->pod, job->gpus,
                                           job->assumed, whole_or_null(1e3 * job->loss.lost_s),
                                           whole_or_null(job->loss.excess_j)));
    }
    return make_record("jobs", json_pack("{so so si so}", "from_s", whole_or_null(span.start_s),
                                         "seconds", whole_or_null(span.end_s - span.start_s),
                                         "part", part, "jobs", rows));
}

json_t *record_of_limits(const struct known_limits *known)
{
    json_t *rows = json_array();

    for (int i = 0; i < known->limits.count; i++) {
        struct curtailment limit = known->limits.items[i];

        rows = json_append(rows, json_pack("[fof]", greater(limit.start_s, 0),
                                           number_or_null(limit.end_s), limit.limit_w));
    }
    return make_record("limits", json_pack("{so sb so}", "at_s", whole_or_null(known->at_s),
                                           "certain", known->is_certain, "limits", rows));
}

static const json_t *value_in(const json_t *column, int second)
{
    return json_is_array(column) ? json_array_get(column, (size_t)second) : column;
}

static bool read_readings(struct history *history, const json_t *record)
{
    const json_t *values[COUNT_OF(columns)], *metered = json_object_get(record, "metered");
    long from_s = count_in(json_object_get(record, "from_s"), LATEST_S);
    int seconds = count_at(record, "seconds", READINGS_MAX);
    bool simulated = json_is_true(json_object_get(record, "simulated"));

    for (int i = 0; i < COUNT_OF(columns); i++)
        values[i] = json_object_get(record, columns[i].key);
    for (int second = 0; from_s >= 0 && second < seconds; second++) {
        struct site_sample sample = {(double)(from_s + second),
                                     .other_is_metered = json_is_true(value_in(metered, second))};

        for (int i = 0; i < COUNT_OF(columns); i++) {
            double *field = field_of(&sample, &columns[i]);

            *field = number_in(value_in(values[i], second), 0, AMOUNT_MAX);
            if (isnan(*field) && !columns[i].may_be_null)
                return false;
        }
        sample.bounds_hold = !isnan(sample.committed_w);
        history_add_sample(history, &sample, simulated);
    }
    return from_s >= 0 && seconds > 0;
}

static double amount_in(const json_t *row, size_t index)
{
    return number_in(json_array_get(row, index), 0, AMOUNT_MAX);
}

static bool read_job(struct job_losses *jobs, const json_t *row, struct loss_shares shares)
{
    const char *name = json_string_value(json_array_get(row, 0));
    const char *pod = json_string_value(json_array_get(row, 1));
    double lost_s = amount_in(row, 4) / 1e3, excess_j = amount_in(row, 5);
    struct job_loss *job =
        name && pod && !isnan(lost_s + excess_j) ? job_losses_find(jobs, name) : NULL;

    if (!job)
        return false;
    if (!*job->pod && *pod) {
        TEXT_COPY(job->pod, pod);
        text_make_printable(job->pod);
    }
    job->gpus = max_int(job->gpus, (int)count_in(json_array_get(row, 2), INT32_MAX));
    job->assumed |= json_is_true(json_array_get(row, 3));
    job->loss.lost_s += shares.all * lost_s;
    job->loss.event_s += shares.in_events * lost_s;
    job->loss.excess_j += shares.all * excess_j;
    return true;
}

static bool read_jobs(struct history *history, const json_t *record)
{
    const json_t *rows = json_object_get(record, "jobs");
    double from_s = (double)count_in(json_object_get(record, "from_s"), LATEST_S);
    int seconds = count_at(record, "seconds", JOBS_SPAN_MAX_S);
    int part = count_at(record, "part", PARTS_MAX);
    bool ok = from_s >= 0 && seconds > 0 && part >= 0 && json_is_array(rows);
    struct loss_shares shares =
        ok ? history_claim_jobs(history, from_s, from_s + seconds, part) : (struct loss_shares){0};

    for (size_t i = 0; shares.all > 0 && i < json_array_size(rows); i++)
        ok &= read_job(&history->jobs, json_array_get(rows, i), shares);
    return ok;
}

static bool read_limits(struct arena *arena, const json_t *record, struct known_limits *known)
{
    const json_t *rows = json_object_get(record, "limits");
    int count = (int)json_array_size(rows);

    *known = (struct known_limits){(double)count_in(json_object_get(record, "at_s"), LATEST_S),
                                   json_is_true(json_object_get(record, "certain")),
                                   {count, NEW(arena, struct curtailment, count), false}};
    for (int i = 0; known->limits.items && i < count; i++) {
        const json_t *row = json_array_get(rows, (size_t)i);
        struct curtailment limit = {
            amount_in(row, 0), json_is_null(json_array_get(row, 1)) ? INFINITY : amount_in(row, 1),
            number_in(json_array_get(row, 2), 0, INFINITY)};

        if (isnan(limit.start_s + limit.end_s + limit.limit_w))
            return false;
        known->limits.items[i] = limit;
    }
    return known->limits.items && known->at_s >= 0 && json_is_array(rows);
}

/* A type that a later release has added is skipped. */
bool record_read(struct record_reader *reader, const json_t *record, struct error *error)
{
    const char *type = text_at(record, "type");
    double version = number_at(record, "version");
    struct known_limits known;

    if (version > RECORD_VERSION)
        return fail(error, "the history has records of a later version (update wattshed)");
    if (version != RECORD_VERSION)
        reader->damaged++;
    else if (reader->history && strcmp(type, "readings") == 0)
        reader->damaged += !read_readings(reader->history, record);
    else if (reader->history && strcmp(type, "jobs") == 0)
        reader->damaged += !read_jobs(reader->history, record);
    else if (reader->limits && strcmp(type, "limits") == 0) {
        if (read_limits(reader->limits->arena, record, &known))
            return limits_history_add(reader->limits, known, error);
        reader->damaged++;
    }
    return true;
}
