/*
 * Each poll makes a row. A counter that has not moved may be between two steps, or may be stuck, so
 * rows are held until it moves. If it does not they are released without a count, and never as time
 * that cost nothing.
 *
 * Where polls are more frequent than the file's interval, released rows are thinned. Energy is a
 * running total, so the rows that remain lose none of it. A reader holds each row's power until the
 * next row, so a remaining row waits for the next and is given the mean between the two. The rows
 * on both sides of a break in the readings always remain. Rows start a few seconds apart, and their
 * spacing doubles up to the interval, since a reader takes a lone long interval for a gap.
 */
#include "session/sensor.h"

#include <math.h>

#include "analysis/recording.h"
#include "base/text.h"
#include "gpu/visible_gpus.h"

#define DERIVED_POWER_S 1 /* over less, the counter's steps would pass for swings in power */
#define LIMIT_PERIOD_S 2
#define FIRST_SPACING_S (LEAST_GAP_S - 1)

static void publish_status(struct sensor *sensor)
{
    pthread_mutex_lock(&sensor->mutex);
    sensor->published = sensor->own;
    pthread_mutex_unlock(&sensor->mutex);
}

struct sensor_status sensor_status(struct sensor *sensor)
{
    pthread_mutex_lock(&sensor->mutex);
    struct sensor_status status = sensor->published;
    pthread_mutex_unlock(&sensor->mutex);
    return status;
}

void sensor_init(struct sensor *sensor, struct sensor_group *group, const char *name, double now_s)
{
    pthread_mutex_init(&sensor->mutex, NULL);
    sensor->group = group;
    TEXT_COPY(sensor->name, name);
    sensor->own = (struct sensor_status){
        .read_s = now_s, .power_w = NAN, .core_mhz = NAN, .reasons = NAN, .limit_w = NAN};
    energy_counter_init(&sensor->counter, group->poll_s, now_s);
    sensor->opened_s = sensor->power_changed_s = now_s;
    sensor->released.energy_j = NAN;
    sensor->released.sample.at_s = sensor->kept.sample.at_s = -INFINITY;
    publish_status(sensor);
}

static void note_trouble(struct sensor *sensor, const char *text)
{
    if (!*sensor->own.trouble.text)
        error_set(&sensor->own.trouble, false, "%s", text);
}

static bool claim_board(struct sensor_group *group, const char *uuid)
{
    pthread_mutex_lock(&group->mutex);
    bool is_new = names_find(&group->boards, uuid) < 0;
    names_add(&group->boards, uuid);
    pthread_mutex_unlock(&group->mutex);
    return is_new;
}

/* What a daemon would allow, if its operator had set no bounds. */
static struct setting_range read_range(const struct device *device)
{
    struct setting_range range = {0};
    struct power_limits limits;
    struct gpu_facts facts;
    struct error unused;

    if (device_read_limits(device, &limits, &unused))
        range = (struct setting_range){.least_limit_w = whole_watts(limits.least_mw),
                                       .found_limit_w = whole_watts(limits.set_mw)};
    if (device_describe(device, &facts, &unused) && facts.clock_count) {
        range.low_mhz = facts.core_mhz[facts.clock_count - 1];
        range.top_mhz = facts.core_mhz[0];
    }
    return range;
}

bool sensor_start(struct sensor *sensor)
{
    struct sensor_status *own = &sensor->own;
    struct error error;

    if (driver_start(&sensor->driver, &error) &&
        visible_gpus_open(&sensor->driver, sensor->name, &sensor->device, &error)) {
        own->state =
            claim_board(sensor->group, sensor->device.uuid) ? SENSOR_RUNNING : SENSOR_SPARE;
        TEXT_COPY(own->uuid, sensor->device.uuid);
        if (!device_read_model(&sensor->device, own->model, &error))
            *own->model = '\0';
        own->architecture = device_architecture(&sensor->device);
        if (sensor->group->reads_ranges)
            own->range = read_range(&sensor->device);
    } else {
        own->state = SENSOR_FAILED;
        note_trouble(sensor, error.text);
    }
    if (own->state != SENSOR_RUNNING)
        publish_status(sensor); /* one that runs is published with its first reading */
    return own->state == SENSOR_RUNNING;
}

static bool thins_rows(const struct sensor_group *group)
{
    return group->interval_s > group->poll_s;
}

static void write_row(const struct sensor *sensor, const struct power_row *row)
{
    if (isfinite(row->sample.at_s))
        power_row_write(sensor->group->file, sensor->own.uuid, sensor->group->epoch_s, row);
}

/* Writes the row that was kept before this one. */
static void keep_row(struct sensor *sensor, const struct power_row *row)
{
    struct power_row *kept = &sensor->kept;
    double span_s = row->sample.at_s - kept->sample.at_s;
    double counted_w = (row->energy_j - kept->energy_j) / span_s;

    if (span_s == 0)
        return;
    kept->sample.power_w =
        span_s >= DERIVED_POWER_S && counted_w > 0 ? counted_w : tally_mean(&sensor->kept_power_w);
    write_row(sensor, kept);
    *kept = *row;
    sensor->kept_power_w = (struct tally){0};
}

static void thin_row(struct sensor *sensor, const struct power_row *row)
{
    const struct power_row *previous = &sensor->released;
    double kept_s = sensor->kept.sample.at_s;
    double spacing_s =
        lesser(sensor->group->interval_s, greater(FIRST_SPACING_S, kept_s - sensor->opened_s));
    double due_s = kept_s + spacing_s - sensor->group->poll_s / 2;
    bool is_break = isnan(row->energy_j) != isnan(previous->energy_j) ||
                    isnan(row->sample.power_w) != isnan(previous->sample.power_w);

    if (is_break)
        keep_row(sensor, previous);
    tally_add(&sensor->kept_power_w, previous->sample.power_w);
    if (is_break || row->sample.at_s >= due_s)
        keep_row(sensor, row);
}

/* Where there are no power readings, the counter's mean rate stands in. */
static void release_rows(struct sensor *sensor)
{
    if (sensor->held_count < 1)
        return;
    const struct power_row *last = &sensor->held[sensor->held_count - 1];
    const struct power_row *from =
        isnan(sensor->released.energy_j) ? sensor->held : &sensor->released;
    double rise_j = last->energy_j - from->energy_j;
    double mean_w = rise_j > 0 ? rise_j / (last->sample.at_s - from->sample.at_s) : NAN;

    for (struct power_row *row = sensor->held; row <= last; row++) {
        if (isnan(row->sample.power_w))
            row->sample.power_w = mean_w;
        if (thins_rows(sensor->group))
            thin_row(sensor, row);
        else
            write_row(sensor, row);
        sensor->released = *row;
    }
    sensor->held_count = 0;
}

/* Empties the count since the counter last moved, and the power if that has stood still too. */
static void empty_unconfirmed_rows(struct sensor *sensor)
{
    const struct energy_counter *counter = &sensor->counter;

    for (struct power_row *row = sensor->held; row < sensor->held + sensor->held_count; row++) {
        if (isnan(row->energy_j) || row->sample.at_s <= counter->changed_s)
            continue;
        row->energy_j = NAN;
        if (sensor->power_changed_s <= counter->changed_s)
            row->sample.power_w = NAN;
    }
}

/* As in a summary of the file, power fills any interval that lacks a count at either end. */
static void add_use(struct sensor *sensor, const struct power_row *row, struct energy_update update)
{
    bool counting = !isnan(row->energy_j);
    double added_j = counting && sensor->counting ? fmax(update.added_j, 0)
                     : isnan(row->sample.power_w) ? NAN
                                                  : update.integrated_j;

    sensor->own.used_j += isnan(added_j) ? 0 : added_j;
    sensor->own.used_s = counting ? sensor->counter.stepped_s : sensor->own.fresh_s;
    sensor->own.gaps += isnan(added_j);
    sensor->counting = counting;
}

static void update_status(struct sensor *sensor, const struct gpu_sample *sample)
{
    struct sensor_status *own = &sensor->own;

    if (!isnan(sample->power_w) && sample->power_w != own->power_w)
        sensor->power_changed_s = sample->at_s;
    own->read_s = sample->at_s;
    own->power_w = sample->power_w;
    own->core_mhz = sample->core_mhz;
    own->reasons = sample->reasons;
    own->fresh_s = greater(sensor->counter.changed_s, sensor->power_changed_s);
    own->capped = isnan(sample->reasons) || sample_reasons(sample) & THROTTLE_POWER_CAP;
    own->busy_mhz = sample_reasons(sample) & THROTTLE_IDLE ? NAN : sample->core_mhz;
    own->was_idle |= !(sample->utilisation > 0);
    own->woke |= own->was_idle && sample->utilisation != 0;
}

/* Thinned rows take their power from the counter, so the file alone could not show this. */
static void check_counter(struct sensor *sensor, const struct gpu_sample *sample,
                          struct energy_update update)
{
    counter_check_add(&sensor->counter_check,
                      (struct counter_sample){sample->at_s, sample->power_w,
                                              energy_update_rise_j(update),
                                              is_intermittent(sample->utilisation)});
    sensor->own.counter_ratio = counter_check_ratio(&sensor->counter_check);
}

/* The meter is opened at the first poll, since it needs the time. */
static void read_activity(struct sensor *sensor, double now_s)
{
    if (!sensor->has_meter)
        activity_meter_open(&sensor->meter, &sensor->device, now_s);
    sensor->has_meter = true;
    activity_meter_poll(&sensor->meter, now_s);
    sensor->own.activity = sensor->meter.total;
}

/* The limit is only shown, so a failure to read it is no trouble. */
static void update_limit(struct sensor *sensor, double now_s)
{
    struct gpu_sample sample;
    struct error unused;

    if (now_s < sensor->limit_due_s)
        return;
    device_sample(&sensor->device, SAMPLE_LIMIT, now_s, &sample, &unused);
    sensor->own.limit_w = sample.limit_w;
    sensor->limit_due_s = now_s + LIMIT_PERIOD_S;
}

void sensor_poll(struct sensor *sensor, double now_s)
{
    struct power_row *row = &sensor->held[sensor->held_count++];
    struct error error;

    row->phase = sensor->phase;
    if (!device_sample(&sensor->device, SAMPLE_ALL & ~SAMPLE_LIMIT, now_s, &row->sample, &error))
        note_trouble(sensor, error.text);
    struct energy_update update = energy_counter_add(&sensor->counter, &row->sample);
    bool has_count = !isnan(row->sample.counter_j) && update.state != COUNTER_JUMPED;

    update_status(sensor, &row->sample);
    check_counter(sensor, &row->sample, update);
    row->energy_j = has_count ? sensor->counter.total_j : NAN;
    row->age_s = now_s - sensor->own.fresh_s;
    if (update.state == COUNTER_JUMPED)
        note_trouble(sensor, "its energy counter was reset or jumped, which leaves a gap in the "
                             "count that power readings fill");
    if (update.state == COUNTER_STUCK) {
        note_trouble(sensor,
                     "its energy counter is stuck, and readings that have stopped are left out");
        empty_unconfirmed_rows(sensor);
    }
    add_use(sensor, row, update);

    bool has_power =
        !isnan(row->sample.power_w) || now_s - sensor->held->sample.at_s >= DERIVED_POWER_S;
    if (isnan(row->energy_j) || (update.state == COUNTER_ROSE && has_power) ||
        sensor->held_count == HELD_ROWS_MAX)
        release_rows(sensor);
    read_activity(sensor, now_s);
    update_limit(sensor, now_s);
    publish_status(sensor);
}

/* A thinned file ends at its last count, or its close last rows would pass for its interval. */
void sensor_finish(struct sensor *sensor)
{
    while (thins_rows(sensor->group) && sensor->held_count &&
           sensor->held[sensor->held_count - 1].sample.at_s > sensor->counter.changed_s)
        sensor->held_count--;
    empty_unconfirmed_rows(sensor);
    release_rows(sensor);
    if (thins_rows(sensor->group)) {
        keep_row(sensor, &sensor->released);
        write_row(sensor, &sensor->kept);
    }
    activity_meter_close(&sensor->meter, sensor->own.read_s);
    sensor->own.activity = sensor->meter.total;
    sensor->own.finished = true;
    publish_status(sensor);
}
