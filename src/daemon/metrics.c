/* A figure that is unknown or stale has no sample, so that no sum or alert takes it for zero. */
#include "daemon/metrics.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <math.h>
#include <netdb.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"

/* One family's samples for one GPU. */
struct family_output {
    FILE *out;
    const char *family;
    const struct daemon_context *context;
    const struct gpu_view *view;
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

/*
 * Writes a sample if it is of the family that is being written. `labels` has names and values in
 * turn, and ends at a NULL in either place.
 */
static void put(const struct family_output *output, const char *family, double value,
                const char *const *labels)
{
    if (isnan(value) || strcmp(family, output->family) != 0)
        return;
    fprintf(output->out, "wattshed_%s{gpu=\"%d\"", family, output->view->index);
    put_label(output->out, "uuid", output->view->work.uuid);
    put_label(output->out, "basis", daemon_basis(output->context));
    for (; labels && labels[0] && labels[1]; labels += 2)
        put_label(output->out, labels[0], labels[1]);
    fprintf(output->out, "} %.15g\n", value);
}

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void put_owned(const struct family_output *output, const char *family, double value,
                      struct owner owner, const char *source)
{
    struct phrase job = owner_job(owner);
    char user[16];

    text_format(user, sizeof user, "%u", owner.user);
    put(output, family, value, LABELS("user", user, "slurm_job_id", job.text, "source", source));
}

static void put_readings(const struct family_output *output)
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
    const struct readings *readings = &output->view->readings;
    double now_s = output->now_s;
    struct gpu_sample fresh =
        readings_are_stale(readings, now_s) ? sample_empty(now_s) : readings->counter.latest;
    struct error unused;

    put(output, "gpu_info", 1, LABELS("model", output->view->model));
    put(output, "gpu_healthy", view_check(output->context, output->view, now_s, &unused), NULL);
    put(output, "gpu_reading_age_seconds", greater(now_s - readings->fresh_s, 0), NULL);
    put(output, "gpu_power_watts", fresh.power_w, NULL);
    put(output, "gpu_power_limit_watts", fresh.limit_w, NULL);
    put(output, "gpu_clock_hertz", 1e6 * fresh.core_mhz, LABELS("clock", "core"));
    put(output, "gpu_clock_hertz", 1e6 * fresh.memory_mhz, LABELS("clock", "memory"));
    for (int i = 0; i < COUNT_OF(reasons) && !isnan(fresh.reasons); i++)
        put(output, "gpu_throttled", (sample_reasons(&fresh) & reasons[i].bits) != 0,
            LABELS("reason", reasons[i].name));
}

static void put_energy(const struct family_output *output)
{
    const struct energy_counter *counter = &output->view->readings.counter;
    const struct billing *billing = &output->view->billing;
    const char *source = counter->latest.lacks_counter ? "integrated" : "counter";

    if (counter->has_total)
        put(output, "gpu_energy_joules_total", counter->total_j, LABELS("source", source));
    for (const struct bill *bill = billing->bills; bill < billing->bills + billing->count; bill++) {
        put_owned(output, "job_energy_joules_total", bill->used_j, bill->owner, source);
        put_owned(output, "job_saved_joules", bill->saved_j, bill->owner, "job_report");
        put_owned(output, "job_saved_margin_joules", bill->saved_margin_j, bill->owner,
                  "job_report");
    }
}

static void put_leases(const struct family_output *output)
{
    static const char *const clocks[CLOCK_KINDS] = {"core", "memory"};
    static const char *const endings[LEASE_ENDINGS] = {
        [ENDED_BY_CLIENT] = "released",       [ENDED_BY_SILENCE] = "silent",
        [ENDED_BY_OTHER_USER] = "other_user", [ENDED_BY_RESET] = "reset",
        [ENDED_BY_JOURNAL] = "journal",       [ENDED_BY_SHUTDOWN] = "shutdown",
    };
    static const char *const outcomes[REQUEST_OUTCOMES] = {[REQUEST_DONE] = "done",
                                                           [REQUEST_REFUSED] = "refused",
                                                           [REQUEST_SUPERSEDED] = "superseded"};
    const struct worker_status *work = &output->view->work;

    put(output, "gpu_unrestored", *work->unrestored.text || work->damaged, NULL);
    put(output, "gpu_leased", work->lease.held, NULL);
    if (work->lease.held)
        put_owned(output, "lease_info", 1, view_lease_owner(output->view), NULL);
    for (int i = 0; i < CLOCK_KINDS; i++)
        if (work->lease.mhz[i])
            put(output, "lease_clock_hertz", 1e6 * work->lease.mhz[i], LABELS("clock", clocks[i]));
    for (int i = 0; i < LEASE_ENDINGS; i++)
        put(output, "leases_ended_total", (double)work->endings[i], LABELS("reason", endings[i]));
    for (int i = 0; i < REQUEST_OUTCOMES; i++)
        put(output, "requests_total", (double)work->requests[i], LABELS("outcome", outcomes[i]));
    put(output, "journal_failures_total", (double)work->journal_failures, NULL);
}

static void put_grant(const struct family_output *output)
{
    const struct gpu_view *view = output->view;
    const struct held_grant *grant = &view->held_grant;

    put(output, "gpu_granted_watts", view_clamp_w(view, held_limit_w(grant, output->now_s)), NULL);
    put(output, "gpu_fallback_watts", view_clamp_w(view, held_fallback_w(grant)), NULL);
    put(output, "gpu_grant_live", output->now_s < grant->expires_s, NULL);
}

static const struct family {
    const char *name, *help;
} families[] = {
    {"gpu_info", "The GPU's model"},
    {"gpu_healthy", "Whether the GPU passes the health check"},
    {"gpu_reading_age_seconds", "Time since the GPU's readings last changed"},
    {"gpu_power_watts", "Power drawn"},
    {"gpu_power_limit_watts", "The power limit that is enforced"},
    {"gpu_energy_joules_total", "Energy used"},
    {"gpu_clock_hertz", "The clock that the GPU runs at"},
    {"gpu_throttled", "Whether the clock is held down, by reason"},
    {"gpu_unrestored", "Whether a lease that has ended may have left a change"},
    {"gpu_leased", "Whether the GPU has a lease"},
    {"gpu_granted_watts", "The power limit that the site allows now"},
    {"gpu_fallback_watts", "The power limit that is left when the grant expires"},
    {"gpu_grant_live", "Whether the GPU has a grant that has not expired"},
    {"lease_info", "Who holds the lease"},
    {"lease_clock_hertz", "The clock that the lease has asked for"},
    {"leases_ended_total", "Leases that have ended, by reason"},
    {"requests_total", "Requests for the GPU, by outcome"},
    {"journal_failures_total", "Writes to the journal that have failed"},
    {"job_energy_joules_total", "Energy that a job has used on the GPU"},
    {"job_saved_joules", "Energy that a whole job reports as saved against its own baseline"},
    {"job_saved_margin_joules", "Half the width of the 95% interval of that saving"},
};

static void put_heading(FILE *out, const char *name, const char *help)
{
    fprintf(out, "# HELP wattshed_%s %s.\n# TYPE wattshed_%s %s\n", name, help, name,
            strstr(name, "_total") ? "counter" : "gauge");
}

static void put_daemon(FILE *out, const struct listener *listener)
{
    static const char *const names[REFUSALS] = {[NOT_SERVED] = "not_allowed",
                                                [TOO_MANY_CONNECTIONS] = "connections",
                                                [TOO_MANY_CALLS] = "rate"};
    const struct site_config *site = &listener->context->config.site;

    put_heading(out, "build_info", "The daemon's version");
    fputs("wattshed_build_info{version=\"" WATTSHED_VERSION "\"} 1\n", out);
    put_heading(out, "connections", "Clients that are connected");
    fprintf(out, "wattshed_connections %d\n", listener_count_connections(listener));
    put_heading(out, "site_connected", "Whether the node has a connection to its site's broker");
    if (daemon_is_in_site(listener->context))
        fprintf(out, "wattshed_site_connected{site=\"%s\",node=\"%s\"} %d\n", site->name,
                site->node, (bool)listener->connected);
    put_heading(out, "clients_refused_total", "Clients that were turned away, by reason");
    for (int i = 0; i < REFUSALS; i++)
        fprintf(out, "wattshed_clients_refused_total{reason=\"%s\"} %ld\n", names[i],
                (long)listener->refusals[i]);
}

/* Prometheus wants each family's samples together. Fails only without memory. */
static bool metrics_write(FILE *out, const struct listener *listener, double now_s)
{
    struct gpu_view *views = calloc((size_t)listener->gpu_count + 1, sizeof *views);

    if (!views)
        return false;
    for (int i = 0; i < listener->gpu_count; i++)
        gpu_state_copy_view(&listener->gpus[i], &views[i]);

    put_daemon(out, listener);
    for (const struct family *family = families; family < families + COUNT_OF(families); family++) {
        put_heading(out, family->name, family->help);
        for (const struct gpu_view *view = views; view < views + listener->gpu_count; view++) {
            struct family_output output = {out, family->name, listener->context, view, now_s};

            put_readings(&output);
            put_energy(&output);
            put_leases(&output);
            if (daemon_keeps_caps(listener->context))
                put_grant(&output);
        }
    }
    free(views);
    return true;
}

/* Writes "ok", or a line for each GPU that is not. Returns whether all are. */
static bool health_write(FILE *out, const struct listener *listener, double now_s)
{
    bool healthy = listener->gpu_count > 0;
    struct gpu_view view;
    struct error trouble;

    if (!healthy)
        fputs("the driver lists no GPU\n", out);
    for (int i = 0; i < listener->gpu_count; i++) {
        gpu_state_copy_view(&listener->gpus[i], &view);
        if (!view_check(listener->context, &view, now_s, &trouble)) {
            fprintf(out, "GPU %d: %s\n", i, trouble.text);
            healthy = false;
        }
    }
    if (healthy)
        fputs("ok\n", out);
    return healthy;
}

enum { CONNECTIONS_MAX = 64, HEADERS_MAX_BYTES = 8192, TIMEOUT_S = 10, TICK_US = 250000 };

struct exporter {
    const struct listener *listener;
    struct event_base *base;
    struct evhttp *http;
    struct evconnlistener *acceptor; /* NULL until the address is ours */
    bool complained;
    int stop;
    struct event *stopper, *ticker;
    pthread_t thread;
};

static void answer(struct evhttp_request *request, void *self)
{
    const struct listener *listener = ((const struct exporter *)self)->listener;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    bool is_metrics = path && strcmp(path, "/metrics") == 0;
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    char *text = NULL;
    size_t size = 0;

    if (!is_metrics && !(path && strcmp(path, "/healthz") == 0)) {
        evhttp_send_error(request, HTTP_NOTFOUND, NULL);
        return;
    }
    FILE *out = open_memstream(&text, &size);
    bool ok = out && (is_metrics ? metrics_write : health_write)(out, listener, clock_now_s());
    ok = out && fclose(out) == 0 &&
         evbuffer_add(evhttp_request_get_output_buffer(request), text, size) == 0 && ok;
    free(text);
    evhttp_add_header(headers, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    evhttp_add_header(headers, "Connection", "close");
    evhttp_send_reply(request, ok ? HTTP_OK : HTTP_SERVUNAVAIL, NULL, NULL);
}

/*
 * Anyone can connect, and must not use up the descriptors that leases need. libevent 2.1 does not
 * count its connections, but each adds at least two events: for its socket and its timeout.
 */
static bool is_full(const struct exporter *exporter)
{
    return event_base_get_num_events(exporter->base, EVENT_BASE_COUNT_ADDED) >= 2 * CONNECTIONS_MAX;
}

/*
 * The socket is closed along with its events. evhttp would close it before it takes them back, when
 * the number may be another thread's already.
 */
static struct bufferevent *note_connection(struct event_base *base, void *self)
{
    struct exporter *exporter = self;

    if (is_full(exporter))
        evconnlistener_disable(exporter->acceptor);
    return bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
}

/* When descriptors run out, libevent would try again at once, and print each failure. */
static void pause_accepting(struct evconnlistener *acceptor, void *unused)
{
    (void)unused;
    evconnlistener_disable(acceptor);
}

static void log_address(const struct exporter *exporter)
{
    const struct daemon_context *context = exporter->listener->context;
    const char *wanted = context->config.listen.text;
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char port[NI_MAXSERV] = "?";

    if (getsockname(evconnlistener_get_fd(exporter->acceptor), (struct sockaddr *)&address,
                    &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, NULL, 0, port, sizeof port, NI_NUMERICSERV);
    daemon_log(context, "metrics are at http://%.*s:%s/metrics",
               (int)(strrchr(wanted, ':') - wanted), wanted, port);
}

static void try_to_listen(struct exporter *exporter)
{
    const struct daemon_context *context = exporter->listener->context;
    const struct address *address = &context->config.listen;
    unsigned flags = LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE;

    exporter->acceptor =
        evconnlistener_new_bind(exporter->base, NULL, NULL, flags, -1,
                                (const struct sockaddr *)&address->bytes, (int)address->size);
    if (exporter->acceptor && evhttp_bind_listener(exporter->http, exporter->acceptor)) {
        evconnlistener_set_error_cb(exporter->acceptor, pause_accepting);
        log_address(exporter);
        return;
    }
    if (!exporter->complained)
        daemon_log(context, "there are no metrics until %s is available: %s", address->text,
                   strerror(errno));
    exporter->complained = true;
    if (exporter->acceptor)
        evconnlistener_free(exporter->acceptor);
    exporter->acceptor = NULL;
}

static void tick(evutil_socket_t unused, short events, void *self)
{
    struct exporter *exporter = self;

    (void)unused, (void)events;
    if (!exporter->acceptor)
        try_to_listen(exporter);
    else if (!is_full(exporter))
        evconnlistener_enable(exporter->acceptor);
}

static void on_stop(evutil_socket_t unused, short events, void *base)
{
    (void)unused, (void)events;
    event_base_loopbreak(base);
}

static void *run(void *base)
{
    event_base_dispatch(base);
    return NULL;
}

static bool set_up(struct exporter *exporter)
{
    exporter->stop = eventfd(0, EFD_CLOEXEC);
    exporter->base = event_base_new();
    if (exporter->stop < 0 || !exporter->base)
        return false;
    exporter->http = evhttp_new(exporter->base);
    exporter->stopper = event_new(exporter->base, exporter->stop, EV_READ, on_stop, exporter->base);
    exporter->ticker = event_new(exporter->base, -1, EV_PERSIST, tick, exporter);
    if (!exporter->http || !exporter->stopper || !exporter->ticker)
        return false;

    evhttp_set_allowed_methods(exporter->http, EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(exporter->http, HEADERS_MAX_BYTES);
    evhttp_set_max_body_size(exporter->http, 0);
    evhttp_set_timeout(exporter->http, TIMEOUT_S);
    evhttp_set_bevcb(exporter->http, note_connection, exporter);
    evhttp_set_gencb(exporter->http, answer, exporter);
    try_to_listen(exporter);
    return event_add(exporter->stopper, NULL) == 0 &&
           event_add(exporter->ticker, &(struct timeval){.tv_usec = TICK_US}) == 0;
}

static void free_exporter(struct exporter *exporter)
{
    if (exporter->ticker)
        event_free(exporter->ticker);
    if (exporter->stopper)
        event_free(exporter->stopper);
    if (exporter->http)
        evhttp_free(exporter->http);
    if (exporter->base)
        event_base_free(exporter->base);
    if (exporter->stop >= 0)
        close(exporter->stop);
    free(exporter);
}

struct exporter *exporter_start(const struct listener *listener, struct error *error)
{
    struct exporter *exporter = calloc(1, sizeof *exporter);

    if (exporter) {
        exporter->listener = listener;
        if (set_up(exporter) && thread_start(&exporter->thread, run, exporter->base, "metrics"))
            return exporter;
        free_exporter(exporter);
    }
    error_set(error, false, "cannot start the metrics server");
    return NULL;
}

void exporter_stop(struct exporter *exporter)
{
    if (!exporter)
        return;
    eventfd_write(exporter->stop, 1);
    pthread_join(exporter->thread, NULL);
    free_exporter(exporter);
}
