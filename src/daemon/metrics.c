/* A figure that is unknown or stale has no sample, so that no sum or alert takes it for zero. */
#include "daemon/metrics.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"

/* One family's samples for one GPU. */
struct sheet {
    FILE *out;
    const char *family;
    const struct daemon_context *daemon_context;
    const struct gpu_view *view;
    const struct gpu_sample *fresh; /* empty if the latest is stale */
    double now_s;
};

static void put_label(FILE *out, const char *name, const char *value)
{
    fprintf(out, ",%s=\"", name);
    for (; *value; value++)
        if (*value == '\n')
            fputs("\\n", out);
        else
            fprintf(out, "%s%c", *value == '"' || *value == '\\' ? "\\" : "", *value);
    fputc('"', out);
}

/* `labels` has names and values in turn, and ends at a NULL in either place. */
static void put_sample(const struct sheet *sheet, double value, const char *const *labels)
{
    if (isnan(value))
        return;
    fprintf(sheet->out, "wattshed_%s{gpu=\"%d\"", sheet->family, sheet->view->index);
    put_label(sheet->out, "uuid", sheet->view->work.uuid);
    put_label(sheet->out, "basis", daemon_context_basis(sheet->daemon_context));
    for (; labels && labels[0] && labels[1]; labels += 2)
        put_label(sheet->out, labels[0], labels[1]);
    fprintf(sheet->out, "} %.15g\n", value);
}

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void put_owned(const struct sheet *sheet, double value, struct owner owner,
                      const char *source)
{
    char user[16], job[24] = "";

    text_format(user, sizeof user, "%u", owner.user);
    if (owner.slurm_id)
        text_format(job, sizeof job, "%ld", owner.slurm_id);
    put_sample(sheet, value, LABELS("user", user, "slurm_job_id", job, "source", source));
}

static const char *const clock_names[CLOCK_KINDS] = {"core", "memory"};

static const char *energy_source(const struct sheet *sheet)
{
    return sheet->view->readings.counter.latest.lacks_counter ? "integrated" : "counter";
}

static void put_model(const struct sheet *sheet)
{
    put_sample(sheet, 1, LABELS("model", sheet->view->model));
}

static void put_health(const struct sheet *sheet)
{
    struct error unused;

    put_sample(sheet, view_check(sheet->daemon_context, sheet->view, sheet->now_s, &unused), NULL);
}

static void put_age(const struct sheet *sheet)
{
    put_sample(sheet, greater(sheet->now_s - sheet->view->readings.fresh_s, 0), NULL);
}

static void put_power(const struct sheet *sheet)
{
    put_sample(sheet, sheet->fresh->power_w, NULL);
}

static void put_limit(const struct sheet *sheet)
{
    put_sample(sheet, sheet->fresh->limit_w, NULL);
}

static void put_energy(const struct sheet *sheet)
{
    const struct energy_counter *counter = &sheet->view->readings.counter;

    put_sample(sheet, counter->has_total ? counter->total_j : NAN,
               LABELS("source", energy_source(sheet)));
}

static void put_clocks(const struct sheet *sheet)
{
    put_sample(sheet, 1e6 * sheet->fresh->core_mhz, LABELS("clock", clock_names[CORE_CLOCK]));
    put_sample(sheet, 1e6 * sheet->fresh->memory_mhz, LABELS("clock", clock_names[MEMORY_CLOCK]));
}

static void put_throttling(const struct sheet *sheet)
{
    static const struct {
        const char *name;
        unsigned bits;
    } reasons[] = {
        {"power_limit", THROTTLE_POWER_CAP},
        {"heat", THROTTLE_HEAT},
        {"power_brake", THROTTLE_POWER_BRAKE},
        {"hardware", THROTTLE_HARDWARE},
    };

    for (int i = 0; i < COUNT_OF(reasons) && !isnan(sheet->fresh->reasons); i++)
        put_sample(sheet, (sample_reasons(sheet->fresh) & reasons[i].bits) != 0,
                   LABELS("reason", reasons[i].name));
}

static void put_unrestored(const struct sheet *sheet)
{
    put_sample(sheet, *sheet->view->work.unrestored.text || sheet->view->work.damaged, NULL);
}

static void put_leased(const struct sheet *sheet)
{
    put_sample(sheet, sheet->view->work.tenure.held, NULL);
}

static void put_lease_client(const struct sheet *sheet)
{
    if (sheet->view->work.tenure.held)
        put_owned(sheet, 1, view_lease_client(sheet->view), NULL);
}

static void put_locks(const struct sheet *sheet)
{
    const int *mhz = sheet->view->work.tenure.mhz;

    for (int kind = 0; kind < CLOCK_KINDS; kind++)
        put_sample(sheet, mhz[kind] ? 1e6 * mhz[kind] : NAN, LABELS("clock", clock_names[kind]));
}

static void put_endings(const struct sheet *sheet)
{
    static const char *const names[LEASE_ENDINGS] = {
        [LET_GO] = "released", [FELL_SILENT] = "silent",   [CROWDED_OUT] = "other_user",
        [WAS_RESET] = "reset", [UNJOURNALLED] = "journal", [SHUT_DOWN] = "shutdown",
    };

    for (int i = 0; i < LEASE_ENDINGS; i++)
        put_sample(sheet, (double)sheet->view->work.endings[i], LABELS("reason", names[i]));
}

static void put_requests(const struct sheet *sheet)
{
    static const char *const names[REQUEST_FATES] = {[REQUEST_DONE] = "done",
                                                     [REQUEST_REFUSED] = "refused",
                                                     [REQUEST_SUPERSEDED] = "superseded"};

    for (int i = 0; i < REQUEST_FATES; i++)
        put_sample(sheet, (double)sheet->view->work.requests[i], LABELS("outcome", names[i]));
}

static void put_journal_failures(const struct sheet *sheet)
{
    put_sample(sheet, (double)sheet->view->work.journal_failures, NULL);
}

static void put_if_capped(const struct sheet *sheet, double value)
{
    put_sample(sheet, daemon_context_keeps_caps(sheet->daemon_context) ? value : NAN, NULL);
}

static void put_granted(const struct sheet *sheet)
{
    const struct gpu_view *view = sheet->view;

    put_if_capped(sheet, view_clamp_w(view, permit_limit_w(&view->permit, sheet->now_s)));
}

static void put_fallback(const struct sheet *sheet)
{
    put_if_capped(sheet, view_clamp_w(sheet->view, permit_fallback_w(&sheet->view->permit)));
}

static void put_grant_live(const struct sheet *sheet)
{
    put_if_capped(sheet, sheet->now_s < sheet->view->permit.expires_s);
}

static void put_used(const struct sheet *sheet)
{
    const struct billing *billing = &sheet->view->billing;

    for (const struct bill *bill = billing->bills; bill < billing->bills + billing->count; bill++)
        put_owned(sheet, bill->used_j, bill->owner, energy_source(sheet));
}

static void put_saved(const struct sheet *sheet)
{
    const struct billing *billing = &sheet->view->billing;

    for (const struct bill *bill = billing->bills; bill < billing->bills + billing->count; bill++)
        put_owned(sheet, bill->saved_j, bill->owner, "job_report");
}

static const struct family {
    const char *name, *help;
    void (*put)(const struct sheet *sheet);
} families[] = {
    {"gpu_info", "The GPU's model", put_model},
    {"gpu_healthy", "Whether the GPU passes the health check", put_health},
    {"gpu_reading_age_seconds", "Time since the GPU's readings last showed life", put_age},
    {"gpu_power_watts", "Power drawn", put_power},
    {"gpu_power_limit_watts", "The power limit that is enforced", put_limit},
    {"gpu_energy_joules_total", "Energy used", put_energy},
    {"gpu_clock_hertz", "The clock that the GPU runs at", put_clocks},
    {"gpu_throttled", "Whether the clock is held down, by reason", put_throttling},
    {"gpu_unrestored", "Whether a lease that has ended may have left a change", put_unrestored},
    {"gpu_leased", "Whether the GPU has a lease", put_leased},
    {"gpu_granted_watts", "The power limit that the site allows now", put_granted},
    {"gpu_fallback_watts", "The power limit that is left when the grant expires", put_fallback},
    {"gpu_grant_live", "Whether the GPU has a grant that has not expired", put_grant_live},
    {"lease_info", "Who holds the lease", put_lease_client},
    {"lease_clock_hertz", "The clock that the lease has asked for", put_locks},
    {"leases_ended_total", "Leases that have ended, by reason", put_endings},
    {"requests_total", "Requests for the GPU, by outcome", put_requests},
    {"journal_failures_total", "Writes to the journal that have failed", put_journal_failures},
    {"job_energy_joules_total", "Energy that a job has used on the GPU", put_used},
    {"job_saved_joules", "Energy that a whole job reports as saved against its own baseline",
     put_saved},
};

static void put_heading(FILE *out, const char *name, const char *help)
{
    fprintf(out, "# HELP wattshed_%s %s.\n# TYPE wattshed_%s %s\n", name, help, name,
            strstr(name, "_total") ? "counter" : "gauge");
}

static void put_daemon(FILE *out, const struct lobby *lobby)
{
    static const char *const names[REFUSALS] = {[NOT_SERVED] = "not_allowed",
                                                [TOO_MANY_CONNECTIONS] = "connections",
                                                [TOO_MANY_CALLS] = "rate"};
    const struct site_config *site = &lobby->daemon_context->config.site;

    put_heading(out, "build_info", "The daemon's version");
    fputs("wattshed_build_info{version=\"" WATTSHED_VERSION "\"} 1\n", out);
    put_heading(out, "connections", "Clients that are connected");
    fprintf(out, "wattshed_connections %d\n", lobby_count_connections(lobby));
    put_heading(out, "site_connected", "Whether the node has a connection to its site's broker");
    if (daemon_context_is_in_site(lobby->daemon_context))
        fprintf(out, "wattshed_site_connected{site=\"%s\",node=\"%s\"} %d\n", site->name,
                site->node, (bool)lobby->connected);
    put_heading(out, "clients_refused_total", "Clients that were turned away, by reason");
    for (int i = 0; i < REFUSALS; i++)
        fprintf(out, "wattshed_clients_refused_total{reason=\"%s\"} %ld\n", names[i],
                (long)lobby->refusals[i]);
}

bool metrics_write(FILE *out, const struct lobby *lobby, double now_s)
{
    struct gpu_view *views = calloc((size_t)lobby->gpu_state_count + 1, sizeof *views);
    const struct gpu_sample unknown = sample_empty(now_s);

    if (!views)
        return false;
    for (int i = 0; i < lobby->gpu_state_count; i++)
        gpu_state_look(&lobby->gpu_states[i], &views[i]);

    put_daemon(out, lobby);
    for (const struct family *family = families; family < families + COUNT_OF(families); family++) {
        put_heading(out, family->name, family->help);
        for (const struct gpu_view *view = views; view < views + lobby->gpu_state_count; view++) {
            const struct gpu_sample *fresh = readings_are_stale(&view->readings, now_s)
                                                 ? &unknown
                                                 : &view->readings.counter.latest;

            family->put(
                &(struct sheet){out, family->name, lobby->daemon_context, view, fresh, now_s});
        }
    }
    free(views);
    return true;
}

bool health_write(FILE *out, const struct lobby *lobby, double now_s)
{
    bool healthy = lobby->gpu_state_count > 0;
    struct gpu_view view;
    struct error trouble;

    if (!healthy)
        fputs("the driver lists no GPU\n", out);
    for (int i = 0; i < lobby->gpu_state_count; i++) {
        gpu_state_look(&lobby->gpu_states[i], &view);
        if (!view_check(lobby->daemon_context, &view, now_s, &trouble)) {
            fprintf(out, "GPU %d: %s\n", i, trouble.text);
            healthy = false;
        }
    }
    if (healthy)
        fputs("ok\n", out);
    return healthy;
}
