#include "analysis/gauge.h"

#include <math.h>
#include <stddef.h>

#include "analysis/total.h"

struct gauge gauge_open(const struct track *track, double origin_s)
{
    return (struct gauge){
        {.track = track}, origin_s, track ? track_gap_s(track) : 0, -INFINITY, -INFINITY};
}

void metered_add(struct metered *sum, struct metered more)
{
    sum->covered_s += more.covered_s;
    sum->energy_j += more.energy_j;
    sum->readings += more.readings;
    sum->judged_s += more.judged_s;
    sum->limited_s += more.limited_s;
}

/* Passes over gaps, and after a step back in time over all that has been covered once already. */
static bool take_reading(struct gauge *gauge)
{
    struct walk *walk = &gauge->walk;

    while (walk->track && walk_next(walk)) {
        double from_s = walk->reading.time_s - gauge->origin_s, until_s = from_s + walk->holds_s;

        if (walk->holds_s > 0 && walk->holds_s <= gauge->gap_s && until_s > gauge->until_s) {
            gauge->from_s = greater(from_s, gauge->until_s);
            gauge->until_s = until_s;
            return true;
        }
    }
    *gauge = gauge_open(NULL, 0);
    return false;
}

static struct metered part_of_reading(const struct walk *walk, double time_s)
{
    const struct power_reading *reading = &walk->reading;
    double share = time_s / walk->holds_s;

    return (struct metered){
        .covered_s = time_s,
        .energy_j =
            isnan(reading->counted_j) ? reading->power_w * time_s : reading->counted_j * share,
        .readings = share,
        .judged_s = reading->limit != LIMIT_UNKNOWN ? time_s : 0,
        .limited_s = reading->limit == POWER_LIMITED ? time_s : 0,
    };
}

struct metered gauge_read(struct gauge *gauge, double from_s, double until_s)
{
    struct metered sum = {0};

    do {
        double time_s = lesser(until_s, gauge->until_s) - greater(from_s, gauge->from_s);
        if (time_s > 0)
            metered_add(&sum, part_of_reading(&gauge->walk, time_s));
    } while (gauge->until_s < until_s && take_reading(gauge));
    return sum;
}

double metered_energy_j(struct metered metered)
{
    return metered.covered_s > 0 ? metered.energy_j : NAN;
}

double metered_limited_s(struct metered metered)
{
    return metered.judged_s > 0 ? metered.limited_s : NAN;
}
