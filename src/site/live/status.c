#include <math.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/phrase.h"
#include "site/live/status.h"

enum { JOBS_LISTED = 500, NODES_LISTED = 200, LIMITS_LISTED = 200 };

json_t *json_of_compliance(const struct compliance *compliance)
{
    const struct load_totals *totals = &compliance->totals;

    return json_pack("{ss sI sI sI sI so sf so sf sf sf sf sf sf sf sf ss? so sf}", //
                     "verdict", verdict_name(compliance_verdict(compliance)),       //
                     "window_count", (json_int_t)compliance->windows,               //
                     "windows_missed", (json_int_t)compliance->windows_missed,      //
                     "windows_unknown", (json_int_t)compliance->windows_unknown,    //
                     "windows_over", (json_int_t)compliance->windows_over,          //
                     "worst_excess_w", number_or_null(compliance->worst_excess_w),  //
                     "missed_by_w", compliance->missed_by_w,                        //
                     "peak_w", number_or_null(compliance->peak_w),                  //
                     "unsecured_s", compliance->unsecured_s,                        //
                     "worst_shortfall_w", compliance->worst_shortfall_w,            //
                     "measured_s", totals->measured_s,                              //
                     "bounded_s", totals->bounded_s,                                //
                     "unknown_s", totals->unknown_s,                                //
                     "energy_j", totals->measured_j,                                //
                     "unmeasured_j", totals->unmeasured_j,                          //
                     "other_j", totals->other_j,                                    //
                     "other_load", other_load_name(totals),                         //
                     "meter_w", number_or_null(totals->meter_j / totals->meter_s),  //
                     "meter_s", totals->meter_s);
}

static json_t *json_of_events(const struct compliance_log *log)
{
    json_t *events = json_array();

    for (int i = 0; i < log->event_count; i++) {
        struct curtailment event = log->events[i].event;

        events =
            json_append(events, json_pack("{sf so sf so}", "start_s", event.start_s, "end_s",
                                          number_or_null(event.end_s), "limit_w", event.limit_w,
                                          "compliance", json_of_compliance(&log->events[i])));
    }
    return events;
}

static json_t *json_of_history(const struct compliance_log *log)
{
    json_t *rows = json_array();

    for (const struct site_sample *sample = log->samples; sample < log->samples + log->sample_count;
         sample++)
        rows = json_append(rows, json_pack("{sf sf sf sf so}", "timestamp", sample->at_s,
                                           "target_w", round(sample->target_w), "committed_w",
                                           sample->committed_w, "measured_w", sample->measured_w,
                                           "meter_w", number_or_null(sample->meter_w)));
    return rows;
}

json_t *json_of_throughput_loss(const char *name, int gpus, bool assumed,
                                struct throughput_loss loss)
{
    return json_pack("{ss si ss sf sf sf sf}", "job", name, "gpus", gpus, "curve",
                     assumed ? "assumed" : "own", "seen_s", loss.seen_s, "lost_s", loss.lost_s,
                     "lost_in_events_s", loss.event_s, "excess_j", loss.excess_j);
}

static json_t *json_of_job(const struct coordinator *coordinator, const struct site_job *job)
{
    bool observing = coordinator->role == OBSERVING;
    bool paused = observing ? job->pause : job->claims.paused;
    double limit_w = job_limit_w(job, coordinator->states, observing);
    json_t *fields =
        json_of_throughput_loss(job->name, job->gpus, !job->claims.point_count, job->loss);
    json_t *now = json_pack("{sf sf so sf sb}", "weight", job->term.weight, "limit_w", limit_w,
                            "power_w", number_or_null(job->power_w), "throughput",
                            paused ? 0 : job_throughput(job, limit_w), "paused", paused);

    json_object_set_new(fields, "now", now);
    return fields;
}

static int by_loss_then_size(const void *a, const void *b)
{
    const struct site_job *x = *(const struct site_job *const *)a;
    const struct site_job *y = *(const struct site_job *const *)b;
    double x_s = x->gpus * x->loss.lost_s, y_s = y->gpus * y->loss.lost_s;

    return x_s != y_s ? COMPARE(y_s, x_s) : COMPARE(y->gpus, x->gpus);
}

static json_t *json_of_jobs(const struct coordinator *coordinator, int *count)
{
    SCRATCH(scratch);
    const struct job_list *list = &coordinator->list;
    const struct ended_jobs *ended = &coordinator->ended;
    const struct site_job **jobs = NEW(&scratch, const struct site_job *, list->names.count);
    json_t *rows = jobs ? json_array() : NULL;

    for (int i = 0; jobs && i < list->names.count; i++)
        if (!list->jobs[i].idle)
            jobs[(*count)++] = &list->jobs[i];
    if (*count)
        qsort((void *)jobs, *count, sizeof *jobs, by_loss_then_size);
    for (int i = 0; i < min_int(*count, JOBS_LISTED); i++)
        rows = json_append(rows, json_of_job(coordinator, jobs[i]));
    for (const struct ended_job *job = ended->items; job < ended->items + ended->count; job++)
        rows = json_append(rows,
                           json_of_throughput_loss(job->name, job->gpus, job->assumed, job->loss));
    return rows;
}

/* Returns NULL for a healthy node. */
static const char *find_trouble(const struct coordinator *coordinator, int node, double now_s)
{
    const struct node_state *state = &coordinator->states[node];
    const struct node_report *report = &state->report;

    if (node_is_retired(&coordinator->site->nodes[node]))
        return NULL;
    if (state->duplicated)
        return "twinned";
    if (!node_is_reporting(state, coordinator->lifetime_s, now_s))
        return state->bounds.count ? "silent" : "absent";
    if (coordinator->role == OBSERVING)
        return report->safe_w > 0 ? "capped" : NULL;
    if (report->safe_w == 0)
        return "uncapped";
    if (coordinator->role == LEADING && !coordinator->movable[node])
        return "unanswering";
    for (int gpu = 0; gpu < report->gpu_count; gpu++)
        if (report->gpus[gpu].stuck)
            return "stuck";
    return report->safe_w > coordinator->site->nodes[node].safe_w ? "misconfigured" : NULL;
}

static json_t *json_of_troubles(const struct coordinator *coordinator, double now_s, int *count)
{
    const struct site *site = coordinator->site;
    json_t *rows = json_array();

    for (int node = 0; node < site->names.count; node++) {
        const char *trouble = find_trouble(coordinator, node, now_s);

        if (trouble && ++*count <= NODES_LISTED)
            rows = json_append(rows, json_pack("{ss ss sf}", "node", site->names.items[node],
                                               "state", trouble, "counted_w",
                                               node_bound_w(&coordinator->states[node],
                                                            site->nodes[node].safe_w)));
    }
    return rows;
}

static json_t *json_of_limits(const struct coordinator *coordinator)
{
    const struct site *site = coordinator->site;
    json_t *rows = json_array();

    for (int i = SITE + 1; i < min_int(site->limit_count, LIMITS_LISTED); i++)
        rows = json_append(rows, json_pack("{ss sf sf}", "name", site->limits[i].name, "limit_w",
                                           site->limits[i].power_w, "committed_w",
                                           coordinator->loads_w[i]));
    return rows;
}

static json_t *json_of_meters(const struct coordinator *coordinator)
{
    static const char *const states[] = {[METER_UNPROVEN] = "unproven",
                                         [METER_SOUND] = "sound",
                                         [METER_STALE] = "stale",
                                         [METER_FEWER_PARTS] = "fewer-series",
                                         [METER_MORE_PARTS] = "more-series",
                                         [METER_TOO_LOW] = "too-low",
                                         [METER_TOO_HIGH] = "too-high"};
    const struct other_loads *others = &coordinator->others;
    json_t *rows = json_array();

    for (int i = 0; i < min_int(coordinator->site->limit_count, LIMITS_LISTED); i++) {
        const struct site_meter *meter = &others->meters[i];

        if (meter->health != METER_ABSENT)
            rows = json_append(
                rows,
                json_pack("{ss ss so sf sf sf}",                     //
                          "name", coordinator->site->limits[i].name, //
                          "state", states[meter->health],            //
                          "reading_w",
                          number_or_null(meter->latest.parts ? meter->latest.power_w : NAN), //
                          "stated_w", others->loads[i].stated_w,                             //
                          "other_w", others->measured_w[i],                                  //
                          "counted_w", others->counted_w[i]));
    }
    return rows;
}

static json_t *json_of_risks(const struct pause_plan *plan)
{
    json_t *rows = json_array();

    for (const struct event_risk *it = plan->risks; it < plan->risks + plan->risk_count; it++)
        rows = json_append(rows,
                           json_pack("{sf so sf sf sf}", "start_s", it->event.start_s, "end_s",
                                     number_or_null(it->event.end_s), "limit_w", it->event.limit_w,
                                     "shortfall_w", it->shortfall_w, "late_s", it->late_s));
    return rows;
}

json_t *json_of_site(const char *name, const struct coordinator *coordinator,
                     const struct compliance_log *log, double now_s)
{
    static const char *const roles[] = {"standby", "leader", "observer"};
    const struct site_sample *latest = &log->latest;
    int job_count = 0, trouble_count = 0;
    json_t *jobs = json_of_jobs(coordinator, &job_count);
    json_t *troubles = json_of_troubles(coordinator, now_s, &trouble_count);

    return json_pack(
        "{si ss ss ss sI sf sf sf sf sf sf sf sb sf so so so ss so so si so si si so so}", //
        "version", RESULT_VERSION,                                                         //
        "basis", basis_name(coordinator_is_simulated(coordinator)),                        //
        "site", name,                                                                      //
        "role", roles[coordinator->role],                                                  //
        "revision", (json_int_t)coordinator->revision,                                     //
        "budget_w", coordinator->site->limits[SITE].power_w,                               //
        "target_w", latest->target_w,                                                      //
        "committed_w", latest->committed_w,                                                //
        "measured_w", latest->measured_w,                                                  //
        "unmeasured_w", latest->unmeasured_w,                                              //
        "beyond_limits_w", coordinator->pauses.beyond_limits_w,                            //
        "shortfall_w", latest->shortfall_w,                                                //
        "floors_broken", coordinator->broke_floors,                                        //
        "window_s", log->window_s,                                                         //
        "compliance", json_of_compliance(&log->whole),                                     //
        "events", json_of_events(log),                                                     //
        "risks", json_of_risks(&coordinator->pauses),                                      //
        "other_load", latest->other_is_metered ? "metered" : "configured",                 //
        "meters", json_of_meters(coordinator),                                             //
        "limits", json_of_limits(coordinator),                                             //
        "job_count", job_count,                                                            //
        "jobs", jobs,                                                                      //
        "nodes", coordinator->site->names.count,                                           //
        "trouble_count", trouble_count,                                                    //
        "troubles", troubles,                                                              //
        "history", json_of_history(log));
}
