#include "report/allocation_report.h"

#include "base/json.h"

/* NULL for the site. */
static const char *limit_name(const struct fleet *fleet, int limit)
{
    return limit > SITE ? fleet->limits[limit].name : NULL;
}

static json_t *json_of_jobs(const struct fleet *fleet, const double *power_w)
{
    json_t *jobs = json_array();

    for (int i = 0; jobs && i < fleet->job_count; i++) {
        const struct fleet_job *job = &fleet->jobs[i];
        jobs = json_append(jobs, json_pack("{ss si sf sf sf sf ss?}",                      //
                                           "job", job->name,                               //
                                           "gpus", job->gpus,                              //
                                           "power_w", power_w[i],                          //
                                           "throughput", fleet_job_keeps(job, power_w[i]), //
                                           "weight", job->weight,                          //
                                           "floor", job->floor,                            //
                                           "within", limit_name(fleet, job->limit)));
    }
    return jobs;
}

static json_t *json_of_limits(const struct fleet *fleet, const double *loads_w)
{
    json_t *limits = json_array();

    for (int i = SITE + 1; limits && i < fleet->limit_count; i++) {
        const struct fleet_limit *limit = &fleet->limits[i];
        limits = json_append(limits, json_pack("{ss sf sf ss?}", "name", limit->name, "limit_w",
                                               limit->power_w, "power_w", loads_w[i], "within",
                                               limit_name(fleet, limit->parent)));
    }
    return limits;
}

json_t *json_of_allocation(const struct allocation_result *result)
{
    const struct fleet *fleet = &result->fleet;
    const struct allocation *chosen = &result->chosen, *equal = &result->equal;

    return json_pack("{si ss sf sf sf sf sf s{sf sf} so so}",         //
                     "version", RESULT_VERSION,                       //
                     "basis", allocation_basis(result),               //
                     "budget_w", fleet->limits[SITE].power_w,         //
                     "power_w", chosen->loads_w[SITE],                //
                     "throughput", chosen->throughput,                //
                     "weighted_throughput", chosen->weighted,         //
                     "upper_bound", chosen->bound,                    //
                     "equal_limits", "throughput", equal->throughput, //
                     "weighted_throughput", equal->weighted,          //
                     "jobs", json_of_jobs(fleet, chosen->power_w),    //
                     "limits", json_of_limits(fleet, chosen->loads_w));
}

json_t *json_of_shortfall(const struct fleet *fleet, const struct shortfall *shortfall)
{
    json_t *pause = shortfall->curable ? json_array() : json_null();

    for (int i = 0; shortfall->curable && i < fleet->job_count; i++)
        if (shortfall->paused[i])
            pause = json_append(pause, json_string(fleet->jobs[i].name));
    return json_pack("{si ss sf sf sf so so}",                //
                     "version", RESULT_VERSION,               //
                     "basis", "predicted",                    //
                     "budget_w", fleet->limits[SITE].power_w, //
                     "power_w", shortfall->needs_w[SITE],     //
                     "shortfall_w", shortfall->short_w,       //
                     "to_pause", pause,                       //
                     "limits", json_of_limits(fleet, shortfall->needs_w));
}
