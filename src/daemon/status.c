/* json_real gives NULL for NAN, and "o?" turns that into null. */
#include "daemon/status.h"

static json_t *unless_zero(long value)
{
    return value ? json_integer(value) : NULL;
}

static json_t *json_of_lease(const struct gpu_view *view, double now_s)
{
    const struct tenure *tenure = &view->work.tenure;
    struct owner owner = view_lease_client(view);

    if (!tenure->held)
        return NULL;
    return json_pack("{sI so? so? sf so? so? so?}",                        //
                     "user", (json_int_t)owner.user,                       //
                     "pid", unless_zero(tenure->pid),                      //
                     "slurm_job_id", unless_zero(owner.slurm_id),          //
                     "age_s", greater(now_s - tenure->since_s, 0),         //
                     "core_mhz", unless_zero(tenure->mhz[CORE_CLOCK]),     //
                     "memory_mhz", unless_zero(tenure->mhz[MEMORY_CLOCK]), //
                     "limit_w", unless_zero(tenure->limit_w));
}

static json_t *json_of_readings(const struct readings *readings, double now_s)
{
    const struct gpu_sample *latest = &readings->counter.latest;

    return json_pack("{sf so? so? so? so?}",                         //
                     "age_s", greater(now_s - readings->fresh_s, 0), //
                     "power_w", json_real(latest->power_w),          //
                     "limit_w", json_real(latest->limit_w),          //
                     "core_mhz", json_real(latest->core_mhz),        //
                     "memory_mhz", json_real(latest->memory_mhz));
}

static json_t *json_of_grant(const struct gpu_view *view, double now_s)
{
    const struct permit *permit = &view->permit;

    return json_pack("{sb si si so? sb}",                                          //
                     "live", now_s < permit->expires_s,                            //
                     "limit_w", view_clamp_w(view, permit_limit_w(permit, now_s)), //
                     "fallback_w", view_clamp_w(view, permit_fallback_w(permit)),  //
                     "top_w", unless_zero(view->cap.top_w),                        //
                     "pause", permit_pauses(permit, now_s));
}

static json_t *json_of_membership(const struct lobby *lobby)
{
    const struct site_config *site = &lobby->daemon_context->config.site;

    if (!daemon_context_is_in_site(lobby->daemon_context))
        return NULL;
    return json_pack("{ss ss so? sb}",                          //
                     "name", site->name,                        //
                     "node", site->node,                        //
                     "safe_share_w", unless_zero(site->safe_w), //
                     "connected", (bool)lobby->connected);
}

static json_t *json_of_gpu(const struct daemon_context *daemon_context, const struct gpu_view *view,
                           double now_s)
{
    json_t *readings = daemon_context->is_private ? NULL : json_of_readings(&view->readings, now_s);
    json_t *grant = daemon_context_keeps_caps(daemon_context) ? json_of_grant(view, now_s) : NULL;
    json_t *jobs = json_array();
    struct error trouble = {0};
    bool healthy = view_check(daemon_context, view, now_s, &trouble);

    for (int i = 0; i < view->billing.count; i++)
        json_array_append_new(jobs, json_of_bill(&view->billing.bills[i]));
    return json_pack("{si ss? ss? ss? so? so? so? so}",                 //
                     "index", view->index,                              //
                     "uuid", *view->work.uuid ? view->work.uuid : NULL, //
                     "model", *view->model ? view->model : NULL,        //
                     "trouble", healthy ? NULL : trouble.text,          //
                     "readings", readings,                              //
                     "lease", json_of_lease(view, now_s),               //
                     "grant", grant,                                    //
                     "jobs", jobs);
}

json_t *json_of_status(const struct lobby *lobby, double now_s)
{
    json_t *gpus = json_array();
    struct gpu_view view;

    for (int i = 0; i < lobby->gpu_state_count; i++) {
        gpu_state_look(&lobby->gpu_states[i], &view);
        json_array_append_new(gpus, json_of_gpu(lobby->daemon_context, &view, now_s));
    }
    return json_pack("{ss so? so}", "basis", daemon_context_basis(lobby->daemon_context), "site",
                     json_of_membership(lobby), "by_gpu", gpus);
}
