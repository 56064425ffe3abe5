/*
 * A counter that has not moved may be between two steps, or may be dead. So rows wait until it
 * moves. If it does not they are written without a count, and never as time that cost nothing.
 */
#include "session/sensor.h"

#include <math.h>

#include "base/text.h"
#include "gpu/sensors.h"
#include "gpu/visible_gpus.h"

#define DERIVED_POWER_S 1 /* over less, the counter's steps would pass for swings in power */

static void show_status(struct sensor *sensor)
{
    pthread_mutex_lock(&sensor->mutex);
    sensor->shown = sensor->own;
    pthread_mutex_unlock(&sensor->mutex);
}

struct sensor_status sensor_status(struct sensor *sensor)
{
    pthread_mutex_lock(&sensor->mutex);
    struct sensor_status status = sensor->shown;
    pthread_mutex_unlock(&sensor->mutex);
    return status;
}

void sensor_init(struct sensor *sensor, struct rig *rig, const char *name, double now_s)
{
    pthread_mutex_init(&sensor->mutex, NULL);
    sensor->rig = rig;
    TEXT_COPY(sensor->name, name);
    sensor->own = (struct sensor_status){.read_s = now_s, .power_w = NAN};
    sensor->counter_j = sensor->still_s = sensor->released.energy_j = NAN;
    sensor->counted_s = sensor->power_changed_s = now_s;
    show_status(sensor);
}

static void note_trouble(struct sensor *sensor, const char *text)
{
    if (!*sensor->own.trouble.text)
        error_set(&sensor->own.trouble, false, "%s", text);
}

static bool claim_board(struct rig *rig, const char *uuid)
{
    pthread_mutex_lock(&rig->mutex);
    bool is_new = names_find(&rig->boards, uuid) < 0;
    names_add(&rig->boards, uuid);
    pthread_mutex_unlock(&rig->mutex);
    return is_new;
}

bool sensor_start(struct sensor *sensor)
{
    struct sensor_status *own = &sensor->own;
    struct error error;

    if (nvml_start(&sensor->nvml, &error) &&
        visible_gpus_open(&sensor->nvml, sensor->name, &sensor->device, &error)) {
        own->state = claim_board(sensor->rig, sensor->device.uuid) ? SENSOR_RUNNING : SENSOR_SPARE;
        TEXT_COPY(own->uuid, sensor->device.uuid);
        if (!device_read_model(&sensor->device, own->model, &error))
            *own->model = '\0';
    } else {
        own->state = SENSOR_FAILED;
        note_trouble(sensor, error.text);
    }
    if (own->state != SENSOR_RUNNING)
        show_status(sensor); /* one that runs shows itself with its first reading */
    return own->state == SENSOR_RUNNING;
}

/* Leaves the counter's own reading in `energy_j`. */
static struct power_row read_row(struct sensor *sensor, double now_s)
{
    struct power_row row = {.time_s = now_s + sensor->rig->epoch_s, .phase = sensor->phase};
    const struct device *device = &sensor->device;
    struct error error, *trouble = &sensor->own.trouble;

    row.energy_j = device_read(device, SENSOR_ENERGY_J, trouble);
    if (!device_read_power(device, &row.power_w, &error)) {
        row.power_w = NAN;
        note_trouble(sensor, error.text);
    }
    row.core_mhz = device_read(device, SENSOR_CORE_MHZ, trouble);
    row.memory_mhz = device_read(device, SENSOR_MEMORY_MHZ, trouble);
    row.utilisation = device_read(device, SENSOR_UTILISATION, trouble);
    row.reasons = device_read(device, SENSOR_REASONS, trouble);
    return row;
}

/* Turns the counter's reading into our own total. Returns whether the counter has moved. */
static bool count(struct sensor *sensor, double now_s, struct power_row *row)
{
    double added_j = row->energy_j - sensor->counter_j;
    bool first = isnan(sensor->counter_j);
    bool sound = counter_is_sound(added_j, now_s - sensor->counted_s);

    if (isnan(row->energy_j))
        return false;
    sensor->counter_j = row->energy_j;
    sensor->total_j += sound ? added_j : 0;
    row->energy_j = sound || first ? sensor->total_j : NAN;
    if (!sound && !first)
        note_trouble(sensor, "its energy counter was reset or jumped, which leaves a gap in the "
                             "count that power readings fill");
    if (added_j != 0)
        sensor->counted_s = now_s;
    return added_j != 0 && !first;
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
    double mean_w = rise_j > 0 ? rise_j / (last->time_s - from->time_s) : NAN;

    for (struct power_row *row = sensor->held; row <= last; row++) {
        row->power_w = isnan(row->power_w) ? mean_w : row->power_w;
        power_row_write(sensor->rig->file, sensor->own.uuid, row);
    }
    sensor->released = *last;
    sensor->held_count = 0;
}

/* A power reading that has stood still along with the counter is no reading either. */
static void distrust_rows(struct sensor *sensor)
{
    for (struct power_row *row = sensor->held; row < sensor->held + sensor->held_count; row++) {
        if (row->energy_j != sensor->total_j ||
            row->time_s <= sensor->counted_s + sensor->rig->epoch_s)
            continue;
        row->energy_j = NAN;
        if (sensor->power_changed_s <= sensor->counted_s)
            row->power_w = NAN;
    }
}

static void add_use(struct sensor *sensor, double now_s, double counted_j,
                    const struct power_row *row)
{
    struct sensor_status *own = &sensor->own;
    bool counting = !isnan(row->energy_j);
    double added_j =
        counting && sensor->counting ? counted_j : row->power_w * (now_s - own->read_s);

    own->used_j += isnan(added_j) ? 0 : added_j;
    own->gaps += isnan(added_j);
    own->read_s = now_s;
    sensor->counting = counting;
}

void sensor_poll(struct sensor *sensor, double now_s)
{
    struct power_row *row = &sensor->held[sensor->held_count++];
    double before_j = sensor->total_j;

    *row = read_row(sensor, now_s);
    bool moved = count(sensor, now_s, row);
    if (!isnan(row->power_w) && row->power_w != sensor->own.power_w)
        sensor->power_changed_s = now_s;
    sensor->own.power_w = row->power_w;
    sensor->own.fresh_s = greater(sensor->counted_s, sensor->power_changed_s);
    sensor->own.capped =
        isnan(row->reasons) || (uint64_t)row->reasons & nvmlClocksEventReasonSwPowerCap;
    row->age_s = now_s - sensor->own.fresh_s;

    if (counter_is_dead(&sensor->still_s, sensor->counted_s == now_s, now_s) &&
        !isnan(row->energy_j)) {
        note_trouble(sensor,
                     "its energy counter is stuck, and readings that have stopped are left out");
        distrust_rows(sensor);
    }
    add_use(sensor, now_s, sensor->total_j - before_j, row);

    bool has_power = !isnan(row->power_w) || row->time_s - sensor->held->time_s >= DERIVED_POWER_S;
    if (isnan(row->energy_j) || (moved && has_power) || sensor->held_count == HELD_ROWS_MAX)
        release_rows(sensor);
    show_status(sensor);
}

void sensor_finish(struct sensor *sensor)
{
    distrust_rows(sensor);
    release_rows(sensor);
}
