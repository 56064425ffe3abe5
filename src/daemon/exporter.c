#include "daemon/exporter.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netdb.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "daemon/metrics.h"

enum { CONNECTIONS_MAX = 64, HEADERS_MAX_BYTES = 8192, PATIENCE_S = 10, TICK_US = 250000 };

struct exporter {
    const struct lobby *lobby;
    struct event_base *base;
    struct evhttp *http;
    struct evconnlistener *listener; /* NULL until the address is ours */
    bool complained;
    int stop;
    struct event *stopper, *ticker;
    pthread_t thread;
};

static void answer(struct evhttp_request *request, void *self)
{
    const struct lobby *lobby = ((const struct exporter *)self)->lobby;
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
    bool ok = out && (is_metrics ? metrics_write : health_write)(out, lobby, clock_now_s());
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
        evconnlistener_disable(exporter->listener);
    return bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
}

/* Without descriptors libevent would try again at once, and print each failure. */
static void rest_until_tick(struct evconnlistener *listener, void *unused)
{
    (void)unused;
    evconnlistener_disable(listener);
}

static void log_address(const struct exporter *exporter)
{
    const struct daemon_context *daemon_context = exporter->lobby->daemon_context;
    const char *wanted = daemon_context->config.listen.text;
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char port[NI_MAXSERV] = "?";

    if (getsockname(evconnlistener_get_fd(exporter->listener), (struct sockaddr *)&address,
                    &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, NULL, 0, port, sizeof port, NI_NUMERICSERV);
    daemon_context_log(daemon_context, "metrics are at http://%.*s:%s/metrics",
                       (int)(strrchr(wanted, ':') - wanted), wanted, port);
}

static void try_to_listen(struct exporter *exporter)
{
    const struct daemon_context *daemon_context = exporter->lobby->daemon_context;
    const struct address *address = &daemon_context->config.listen;
    unsigned flags = LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE;

    exporter->listener =
        evconnlistener_new_bind(exporter->base, NULL, NULL, flags, -1,
                                (const struct sockaddr *)&address->bytes, (int)address->size);
    if (exporter->listener && evhttp_bind_listener(exporter->http, exporter->listener)) {
        evconnlistener_set_error_cb(exporter->listener, rest_until_tick);
        log_address(exporter);
        return;
    }
    if (!exporter->complained)
        daemon_context_log(daemon_context, "there are no metrics until %s can be had: %s",
                           address->text, strerror(errno));
    exporter->complained = true;
    if (exporter->listener)
        evconnlistener_free(exporter->listener);
    exporter->listener = NULL;
}

static void tick(evutil_socket_t unused, short events, void *self)
{
    struct exporter *exporter = self;

    (void)unused, (void)events;
    if (!exporter->listener)
        try_to_listen(exporter);
    else if (!is_full(exporter))
        evconnlistener_enable(exporter->listener);
}

static void hear_stop(evutil_socket_t unused, short events, void *base)
{
    (void)unused, (void)events;
    event_base_loopbreak(base);
}

static void *run(void *base)
{
    event_base_dispatch(base);
    return NULL;
}

static bool furnish(struct exporter *exporter)
{
    exporter->stop = eventfd(0, EFD_CLOEXEC);
    exporter->base = event_base_new();
    if (exporter->stop < 0 || !exporter->base)
        return false;
    exporter->http = evhttp_new(exporter->base);
    exporter->stopper =
        event_new(exporter->base, exporter->stop, EV_READ, hear_stop, exporter->base);
    exporter->ticker = event_new(exporter->base, -1, EV_PERSIST, tick, exporter);
    if (!exporter->http || !exporter->stopper || !exporter->ticker)
        return false;

    evhttp_set_allowed_methods(exporter->http, EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(exporter->http, HEADERS_MAX_BYTES);
    evhttp_set_max_body_size(exporter->http, 0);
    evhttp_set_timeout(exporter->http, PATIENCE_S);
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

struct exporter *exporter_start(const struct lobby *lobby, struct error *error)
{
    struct exporter *exporter = calloc(1, sizeof *exporter);

    if (exporter) {
        exporter->lobby = lobby;
        if (furnish(exporter) && thread_start(&exporter->thread, run, exporter->base, "metrics"))
            return exporter;
        free_exporter(exporter);
    }
    error_set(error, false, "cannot start the server of metrics");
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
