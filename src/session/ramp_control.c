#include "session/ramp_control.h"

#include "policy/budget/pause_table.h"
#include "rank/shared_file.h"

_Static_assert((int)LIMITED_GPUS_MAX == VISIBLE_GPUS_MAX, "each GPU can have a limit of its own");

bool ramp_control_offer_filler(struct ramp_control *control, const char *socket,
                               struct error *error)
{
    struct filler_table *table = shared_file_map(socket, FILLER_TABLE_SUFFIX, sizeof *table, true);

    if (!table)
        return fail(error, "there is no room for a file beside %s (set TMPDIR)", socket);
    table->version = FILLER_TABLE_VERSION;
    control->policy.filler.table = table;
    return true;
}

/* These are in the order of the leases. A GPU that a rank names later has none. */
static void read_gpus(const struct recorder *recorder, int leased, struct filler_table *filler,
                      struct gpu_readings *readings)
{
    for (int gpu = 0; gpu < recorder->gpu_count && (!leased || readings->count < leased); gpu++) {
        struct sensor_status status = sensor_status(recorder->gpus[gpu].sensor);

        if (status.state == SENSOR_SPARE)
            continue;
        if (filler)
            filler->rows[readings->count].gpu = pause_table_key(status.uuid);
        readings->gpus[readings->count++] = (struct gpu_reading){
            status.power_w, status.used_j, status.used_s, status.gaps, status.capped};
    }
}

/* A row gives the mean since the row before. Time that could not be read has no row. */
static void add_row(struct ramp_control *control, double epoch_s)
{
    const struct ramp_policy *policy = &control->policy;
    const struct swing_meter *meter = &policy->meter;
    double seconds = meter->known_s - control->logged_s;

    if (seconds < RAMP_PERIOD_S)
        return;
    if (control->log && control->logged_s > greater(meter->unread_until_s, 0)) {
        fprintf(control->log, "%.3f,%.3f,%.0f,%.0f,%.0f,%d\n", epoch_s + meter->known_s, seconds,
                greater(swing_meter_mean_w(meter, lesser(seconds, meter->window_s)), 0),
                policy->filler.filler_w, policy->governor.working_w, policy->governor.holds);
    }
    control->logged_s = meter->known_s;
}

void ramp_control_tick(struct ramp_control *control, const struct recorder *recorder,
                       struct lease_group *leases, struct live_job *job, double node_share,
                       double now_s)
{
    struct ramp_policy *policy = &control->policy;
    struct gpu_readings readings = {.now_s = now_s};

    read_gpus(recorder, job->leases.gpus, policy->filler.table, &readings);
    if (!ramp_policy_tick(policy, job, &readings, node_share))
        return;
    lease_group_set_ramp(leases, &policy->governor.limits);
    job->ramp_holds = policy->governor.holds;
    job->decision.send = true;
    add_row(control, recorder->sensors.epoch_s);
}
