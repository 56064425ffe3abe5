#include "site/live/site_warnings.h"

#include "base/phrase.h"

static const char *const meter_faults[] = {
    [METER_STALE] = "has had no new reading within --meter-age",
    [METER_FEWER_PARTS] = "has fewer series than it had (if that is meant, restart this "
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

static bool is_known(const struct event_risk *risk, const struct pause_plan *known)
{
    for (int i = 0; known && i < known->risk_count; i++)
        if (known->risks[i].event.start_s == risk->event.start_s &&
            known->risks[i].event.limit_w == risk->event.limit_w)
            return true;
    return false;
}

void warn_of_risks(const struct pause_plan *plan, const struct pause_plan *known,
                   struct warnings *warnings)
{
    for (const struct event_risk *risk = plan->risks; risk < plan->risks + plan->risk_count;
         risk++) {
        struct phrase event =
            phrase_format("the limit of %s from %s UTC", phrase_of(risk->event.limit_w, "W").text,
                          phrase_of_date(risk->event.start_s).text);

        if (is_known(risk, known))
            continue;
        if (risk->shortfall_w > 0)
            warn(warnings,
                 "%s cannot be met: with the jobs that run now, limits and pauses are predicted to "
                 "leave %s too much",
                 event.text, phrase_of(risk->shortfall_w, "W").text);
        else
            warn(warnings,
                 "%s was announced too late for the ramp or for jobs to pause, and is predicted to "
                 "be met up to %s after its start",
                 event.text, phrase_of_time(risk->late_s).text);
    }
}
