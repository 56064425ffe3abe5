/*
 * Connections are made here, and not by libnats in the background, so that each server is checked
 * before anything from it is believed, and so that no attempt can hang.
 */
#include "site/live/broker.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/client/requests.h"
#include "site/grant.h"
#include "site/live/site_messages.h"

#define POLL_S 0.01
#define RETRY_S 0.5
#define REVIEW_S 1    /* between looks at the servers that the cluster names */
#define RECHECK_S 10  /* between checks of servers that have not answered one */
#define GLANCE_S 0.25 /* for a check of any server but the one in use, which holds up messages */

#define REMEDY                                                                                   \
    "anyone who can reach it could set every GPU's limit (require and give credentials; or, if " \
    "that is meant, write --allow-anonymous, or for wattshedd allow_anonymous = yes)"

enum { FLUSH_MS = 300 };

/* An address is not quoted, since a comma in a password could have made part of that into one. */
static bool check_urls(const struct broker_options *options, struct urls *urls, struct error *error)
{
    struct error fault;

    if (!urls_read(options->servers, urls, &fault))
        return refuse(error, "the list of NATS servers %s", fault.text);
    if (options->allows_anonymous || options->credentials || options->certificate)
        return true;
    for (int i = 0; i < urls->count; i++) {
        struct url url = url_split(urls->items[i]);

        if (!url.has_secret && !address_is_loopback(url.address))
            return refuse(
                error,
                "NATS server number %d is beyond loopback and has no credentials, so " REMEDY,
                i + 1);
    }
    return true;
}

bool broker_check_options(const struct broker_options *options, struct error *error)
{
    return check_urls(options, &(struct urls){0}, error);
}

static bool is_connected(const struct broker *broker)
{
    return broker->connection &&
           natsConnection_Status(broker->connection) == NATS_CONN_STATUS_CONNECTED;
}

static void disconnect(struct broker *broker)
{
    for (int i = 0; i < broker->inbox_count; i++) {
        natsSubscription_Destroy(broker->inboxes[i].subscription);
        broker->inboxes[i].subscription = NULL;
    }
    natsConnection_Destroy(broker->connection);
    broker->connection = NULL;
}

/* Adds a server unless it is known, or there is no room. */
static void list_server(struct broker *broker, const char *address, int url, bool learnt)
{
    struct known_server *server = broker->servers, *end = server + broker->server_count;

    while (server < end && strcmp(server->address, address) != 0)
        server++;
    if (server == broker->servers + SERVERS_MAX || !address_is_valid(address))
        return;
    if (server == end) {
        *server = (struct known_server){.url = url, .learnt = learnt};
        TEXT_COPY(server->address, address);
        broker->server_count++;
    }
    server->listed = true;
}

/* Learnt servers that have left the cluster are forgotten, so each is checked when it returns. */
static void learn_servers(struct broker *broker)
{
    char **urls = NULL;
    int count = 0, kept = 0;

    if (natsConnection_GetDiscoveredServers(broker->connection, &urls, &count) != NATS_OK)
        return;
    for (int i = 0; i < count; i++) {
        list_server(broker, url_split(urls[i]).address, broker->servers[broker->current].url, true);
        free(urls[i]);
    }
    free((void *)urls);
    for (int i = 0; i < broker->server_count; i++) {
        struct known_server server = broker->servers[i];

        if (server.learnt && !server.listed && i != broker->current)
            continue;
        broker->current = i == broker->current ? kept : broker->current;
        server.listed = false;
        broker->servers[kept++] = server;
    }
    broker->server_count = kept;
}

static bool check_server(struct broker *broker, struct known_server *server, struct error *error)
{
    bool in_use = server == &broker->servers[broker->current];

    server->checked_s = clock_now_s();
    server->safe = address_is_loopback(server->address);
    if (server->safe)
        return true;

    enum admission admission =
        dial_anonymously(server->address, in_use ? DIAL_TIMEOUT_S : GLANCE_S);
    server->safe = admission == DEMANDS_CREDENTIALS;
    if (admission != ADMITS_ANYONE)
        return server->safe || !in_use || fail(error, "no server answers");
    server->checked_s = 0;
    return refuse(error, "the NATS server at %.80s admits clients without credentials, so " REMEDY,
                  server->address);
}

/* One server that admits anyone opens the whole cluster, so all are checked. */
static bool review_servers(struct broker *broker, struct error *error)
{
    struct known_server *overdue = NULL;

    learn_servers(broker);
    for (int i = 0; i < broker->server_count && !broker->options.allows_anonymous; i++) {
        struct known_server *server = &broker->servers[i];

        if (server->checked_s == 0 && !check_server(broker, server, error))
            return false;
        if (!server->safe && (!overdue || server->checked_s < overdue->checked_s))
            overdue = server;
    }
    if (!overdue || clock_now_s() - greater(broker->rechecked_s, overdue->checked_s) < RECHECK_S)
        return true;
    broker->rechecked_s = clock_now_s();
    return check_server(broker, overdue, error);
}

static bool subscribe(struct broker *broker, struct inbox *inbox)
{
    return natsConnection_SubscribeSync(&inbox->subscription, broker->connection,
                                        inbox->subject.text) == NATS_OK;
}

/* A learnt server takes the password, and any host name for TLS, of the URL that led to it. */
static bool dial_current(struct broker *broker, natsStatus *status, struct error *error)
{
    const struct known_server *server = &broker->servers[broker->current];
    const char *given = broker->urls.items[server->url], *address = url_split(given).address;
    struct host_name host = address_host(address);
    bool is_name = *address != '[' && host.text[strspn(host.text, "0123456789.")];
    char url[URLS_TEXT_SIZE + ADDRESS_SIZE];

    text_format(url, sizeof url, "%.*s%s", (int)(address - given), given, server->address);
    return dial(&broker->options,
                (struct destination){url, server->learnt && is_name ? host.text : NULL,
                                     broker->urls.ask_for_tls},
                &broker->connection, status, error);
}

static const char *explain(natsStatus status)
{
    if (status == NATS_CONNECTION_AUTH_FAILED || status == NATS_NOT_PERMITTED)
        return "the credentials were refused";
    if (status == NATS_SSL_ERROR)
        return "TLS failed (check the authority, the server's name and our certificate)";
    if (status == NATS_SECURE_CONNECTION_WANTED)
        return "the server does not offer TLS";
    return status == NATS_NO_SERVER ? "no server answers" : natsStatus_GetText(status);
}

/* Tries each server once, starting after the last one that was used. */
static bool connect_to_any(struct broker *broker, struct error *error)
{
    natsStatus status = NATS_NO_SERVER, telling = NATS_NO_SERVER;

    for (int tried = 0; tried < broker->server_count && status != NATS_OK; tried++) {
        broker->current = (broker->current + 1) % broker->server_count;
        if (!dial_current(broker, &status, error))
            return false;
        telling = status == NATS_NO_SERVER ? telling : status;
    }
    if (status != NATS_OK)
        return fail(error, "%s", explain(telling));
    broker->servers[broker->current].checked_s = 0;
    if (!review_servers(broker, error))
        return false;
    for (int i = 0; i < broker->inbox_count; i++)
        if (!subscribe(broker, &broker->inboxes[i]))
            return fail(error, "cannot subscribe");
    return true;
}

bool broker_maintain(struct broker *broker)
{
    bool was_connected = is_connected(broker);

    if (!was_connected && broker->connection) {
        disconnect(broker);
        broker->due_s = 0;
    }
    if (clock_now_s() < broker->due_s)
        return false;

    bool ok = (was_connected ? review_servers : connect_to_any)(broker, &broker->trouble);
    if (ok)
        error_set(&broker->trouble, false, "%s", explain(NATS_NO_SERVER));
    else
        disconnect(broker);
    broker->due_s = clock_now_s() + (ok ? REVIEW_S : RETRY_S);
    return ok && !was_connected;
}

bool broker_open(struct broker *broker, const struct broker_options *options, struct error *error)
{
    *broker = (struct broker){.options = *options};
    if (!is_site_name(options->site))
        return refuse(error, "\"%.60s\" cannot name a site (use letters, digits, - and _)",
                      options->site);
    text_format(broker->prefix, sizeof broker->prefix, "wattshed.%s.", options->site);
    if (!check_urls(options, &broker->urls, error))
        return false;
    for (int i = 0; i < broker->urls.count; i++)
        list_server(broker, url_split(broker->urls.items[i]).address, i, false);

    /* Any first server will do, so long as a site's nodes do not all choose the same. */
    broker->current = (int)fmod(1e6 * clock_now_s(), broker->server_count);
    broker_maintain(broker);
    *error = broker->trouble;
    return !error->bad_input;
}

/*
 * The library itself is left open until the process ends. Up to version 3.10, closing it frees
 * memory that OpenSSL may free again at exit.
 */
void broker_close(struct broker *broker)
{
    if (is_connected(broker))
        natsConnection_FlushTimeout(broker->connection, FLUSH_MS);
    disconnect(broker);
}

bool broker_check(const struct broker *broker, struct error *error)
{
    return is_connected(broker) ||
           fail(error, "there is no connection to NATS: %s", broker->trouble.text);
}

bool broker_check_permitted(const struct broker *broker, struct error *error)
{
    const char *unused; /* which another thread may be writing */

    return !broker->connection ||
           natsConnection_GetLastError(broker->connection, &unused) != NATS_NOT_PERMITTED ||
           fail(error, "NATS has denied access to a subject (its log says which; permit that, and "
                       "restart)");
}

struct subject broker_subject(const struct broker *broker, const char *topic, const char *node)
{
    struct subject subject;

    text_format(subject.text, sizeof subject.text, "%s%s%s%s", broker->prefix, topic,
                node ? "." : "", node ? node : "");
    return subject;
}

struct inbox *broker_listen(struct broker *broker, const char *topic, const char *node)
{
    struct inbox *inbox = &broker->inboxes[broker->inbox_count++];

    inbox->subject = broker_subject(broker, topic, node);
    if (broker->connection && !subscribe(broker, inbox))
        disconnect(broker);
    return inbox;
}

/* Messages are not queued for a connection: they would be stale, and would delay fresh ones. */
static natsStatus publish(struct broker *broker, const char *subject, json_t *message)
{
    char *text = message && is_connected(broker) ? json_dumps(message, JSON_COMPACT) : NULL;
    natsStatus status =
        text ? natsConnection_PublishString(broker->connection, subject, text) : NATS_ERR;

    free(text);
    json_decref(message);
    return status;
}

void broker_publish(struct broker *broker, const char *topic, const char *node, json_t *message)
{
    publish(broker, broker_subject(broker, topic, node).text, message);
}

/* Whoever asks chooses the subject, and must not write with our permissions where it may not. */
void broker_reply(struct broker *broker, const struct delivery *request, json_t *message)
{
    if (*request->reply_to == '$' || text_starts_with(request->reply_to, "wattshed."))
        json_decref(message);
    else if (publish(broker, request->reply_to, message) == NATS_MAX_PAYLOAD)
        publish(broker, request->reply_to,
                message_trouble("the answer is too large for NATS (raise its max_payload)"));
}

json_t *broker_parse(const natsMsg *message)
{
    return json_loadb(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message), 0, NULL);
}

/* libnats would wait by the wall clock, and so for an hour if that were set back by one. */
static natsMsg *await_message(natsSubscription *subscription, double timeout_s)
{
    double until_s = clock_now_s() + timeout_s;
    natsMsg *message = NULL;

    while (!subscription || natsSubscription_NextMsg(&message, subscription, 0) != NATS_OK) {
        double left_s = until_s - clock_now_s();

        if (left_s <= 0)
            return NULL;
        clock_sleep(lesser(left_s, POLL_S));
    }
    return message;
}

bool broker_receive(const struct broker *broker, const struct inbox *inbox, double timeout_s,
                    struct delivery *delivery)
{
    natsMsg *message = await_message(inbox->subscription, timeout_s);

    if (!message)
        return false;

    const char *node = strchr(natsMsg_GetSubject(message) + strlen(broker->prefix), '.');
    delivery->message = broker_parse(message);
    TEXT_COPY(delivery->node, node ? node + 1 : "");
    TEXT_COPY(delivery->reply_to, natsMsg_GetReply(message) ? natsMsg_GetReply(message) : "");
    natsMsg_Destroy(message);
    return true;
}

static json_t *ask_status(struct broker *broker, double timeout_s)
{
    json_t *request = message_of_type(MESSAGE_STATUS);
    char *text = json_dumps(request, JSON_COMPACT);
    natsMsg *reply = NULL;

    if (text)
        natsConnection_RequestString(&reply, broker->connection,
                                     broker_subject(broker, TOPIC_STATUS, NULL).text, text,
                                     llround(1e3 * timeout_s));
    json_t *answer = reply ? broker_parse(reply) : NULL;

    natsMsg_Destroy(reply);
    free(text);
    json_decref(request);
    return answer;
}

bool broker_await(struct broker *broker, double timeout_s, struct error *error)
{
    double until_s = clock_now_s() + timeout_s;

    while (!broker_check(broker, error)) {
        if (clock_now_s() >= until_s)
            return false;
        clock_sleep(POLL_S);
        broker_maintain(broker);
    }
    return true;
}

json_t *broker_ask_status(struct broker *broker, double timeout_s, struct error *error)
{
    if (!broker_await(broker, timeout_s, error))
        return NULL;

    json_t *answer = ask_status(broker, timeout_s);
    json_t *result = json_incref(read_result(answer));

    if (answer && !result)
        error_set(error, false, "%s", read_trouble(answer));
    else if (!answer && broker_check_permitted(broker, error))
        error_set(error, false, "no coordinator answers for that site");
    json_decref(answer);
    return result;
}
