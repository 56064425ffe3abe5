#include "site/live/site_warnings.h"

#include <math.h>

#include "base/phrase.h"

#define REMEMBERED_S 600

static const char *const meter_faults[] = {
    [METER_STALE] = "has had no new reading within --meter-age",
    [METER_FEWER_PARTS] = "has fewer series above 0 W than it had (if that is meant, restart this "
                          "coordinator with --replace-terms)",
    [METER_MORE_PARTS] = "has more series than it had, which count after ten minutes",
    [METER_TOO_LOW] = "reads too little for its GPUs and other load (it must give watts, for all "
                      "that its limit covers)",
    [METER_TOO_HIGH] = "reads far more than its limit (it must give watts)",
};

/* A large site's meters tend to fail together, so each fault names only the first. */
void warn_of_meters(const struct coordinator *coordinator, struct warnings *warnings)
{
    const struct other_loads *others = &coordinator->others;
    bool said[COUNT_OF(meter_faults)] = {false}, said_excess = false;

    for (int i = 0; i < coordinator->site->limit_count; i++) {
        const struct site_meter *meter = &others->meters[i];
        const char *name = coordinator->site->limits[i].name, *fault = meter_faults[meter->health];

        if (fault && !said[meter->health])
            warn(warnings, "the meter of %.60s %s, so it frees no power", name, fault);
        said[meter->health] = true;
        if (meter->other_w > others->loads[i].stated_w && !said_excess) {
            warn(warnings,
                 "the other load of %.60s was measured above the %s that is stated, and "
                 "safe shares allow only for that (state more)",
                 name, phrase_of(others->loads[i].stated_w, "W").text);
            said_excess = true;
        }
    }
}

static void warn_of_risk(const struct event_risk *risk, struct warnings *warnings)
{
    struct phrase event =
        phrase_format("the limit of %s from %s UTC", phrase_of(risk->event.limit_w, "W").text,
                      phrase_of_date(risk->event.start_s).text);

    if (risk->shortfall_w > 0)
        warn(warnings,
             "%s cannot be met: with the jobs that run now, limits and pauses are predicted to "
             "leave %s too much",
             event.text, phrase_of(risk->shortfall_w, "W").text);
    else
        warn(warnings, "%s may not be met until %s UTC, since the ramp or a pause takes that long",
             event.text, phrase_of_date(ceil(risk->event.start_s + risk->late_s)).text);
}

void warn_of_risks(const struct pause_plan *plan, struct warnings *warnings)
{
    for (int i = 0; i < plan->risk_count; i++)
        warn_of_risk(&plan->risks[i], warnings);
}

static bool is_same(const struct event_risk *a, const struct event_risk *b)
{
    return a->event.start_s == b->event.start_s && a->event.limit_w == b->event.limit_w &&
           (a->shortfall_w > 0) == (b->shortfall_w > 0);
}

/* Returns its entry, or else the one that was seen longest ago. */
static struct known_risk *find_known(struct known_risks *known, const struct event_risk *risk)
{
    struct known_risk *oldest = known->items;

    for (struct known_risk *it = known->items; it < known->items + COUNT_OF(known->items); it++) {
        if (is_same(&it->risk, risk))
            return it;
        oldest = it->known_until_s < oldest->known_until_s ? it : oldest;
    }
    return oldest;
}

void warn_of_new_risks(const struct pause_plan *plan, struct known_risks *known, double now_s,
                       struct warnings *warnings)
{
    for (int i = 0; i < plan->risk_count; i++) {
        const struct event_risk *risk = &plan->risks[i];
        struct known_risk *entry = find_known(known, risk);

        if (!is_same(&entry->risk, risk) || now_s > entry->known_until_s)
            warn_of_risk(risk, warnings);
        *entry = (struct known_risk){*risk, now_s + REMEMBERED_S};
    }
}
