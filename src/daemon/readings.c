#include "daemon/readings.h"

#include <math.h>

#define PRESSED_SHARE 0.95 /* of the limit, where the driver gives no reasons */

void snapshot_take(const struct device *device, double now_s, struct snapshot *snapshot)
{
    struct error unused = {.text = ""};
    struct reading energy;

    *snapshot = (struct snapshot){.at_s = now_s};
    bool read = device_read_energy(device, &energy, &snapshot->fault);
    snapshot->has_counter = !isnan(energy.energy_j);
    snapshot->counter_j = read ? energy.energy_j : NAN;
    if (!device_read_power(device, &snapshot->power_w, &unused))
        snapshot->power_w = NAN;
    snapshot->limit_w = device_read(device, SENSOR_LIMIT_W, &unused);
    snapshot->mhz[CORE_CLOCK] = device_read(device, SENSOR_CORE_MHZ, &unused);
    snapshot->mhz[MEMORY_CLOCK] = device_read(device, SENSOR_MEMORY_MHZ, &unused);
    snapshot->reasons = device_read(device, SENSOR_REASONS, &unused);
}

void readings_open(struct readings *readings, double now_s)
{
    *readings = (struct readings){
        .latest = {.at_s = NAN,
                   .power_w = NAN,
                   .limit_w = NAN,
                   .counter_j = NAN,
                   .mhz = {NAN, NAN},
                   .reasons = NAN},
        .fresh_s = now_s,
        .counter_j = NAN,
        .total_j = NAN,
        .pressed_s = NAN,
    };
}

/* A counter makes up for readings that were missed. Even an idle GPU's never stands still. */
static struct increment count(struct readings *readings, const struct snapshot *snapshot)
{
    double added_j = snapshot->counter_j - readings->counter_j;
    bool is_first = isnan(readings->counter_j);
    bool sound = counter_is_sound(added_j, snapshot->at_s - readings->counted_s);

    if (isnan(snapshot->counter_j) || added_j == 0)
        return (struct increment){NAN, false};
    readings->counter_j = snapshot->counter_j;
    readings->counted_s = readings->fresh_s = snapshot->at_s;
    return (struct increment){sound ? added_j : NAN, !sound && !is_first};
}

static struct increment integrate(struct readings *readings, const struct snapshot *snapshot)
{
    double elapsed_s = snapshot->at_s - readings->latest.at_s;
    double added_j = elapsed_s <= SENSOR_STALE_S ? readings->latest.power_w * elapsed_s : NAN;

    if (!isnan(snapshot->power_w))
        readings->fresh_s = snapshot->at_s;
    return (struct increment){added_j, isnan(added_j)};
}

static bool is_pressed(const struct snapshot *snapshot)
{
    return isnan(snapshot->reasons)
               ? snapshot->power_w >= PRESSED_SHARE * snapshot->limit_w
               : ((unsigned long long)snapshot->reasons & nvmlClocksEventReasonSwPowerCap) != 0;
}

struct increment readings_add(struct readings *readings, const struct snapshot *snapshot)
{
    struct increment increment = (snapshot->has_counter ? count : integrate)(readings, snapshot);

    readings->latest = *snapshot;
    if (is_pressed(snapshot))
        readings->pressed_s = snapshot->at_s;
    if (!isnan(increment.added_j))
        readings->total_j = fmax(readings->total_j, 0) + increment.added_j;
    return increment;
}
