#include "broker/broker.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "fleet/grant.h"

enum {
    SERVERS_MAX = 16,
    RETRY_MS = 250,
    PATIENCE_MS = 2000,
    PARTING_MS = 300,
    PINGS_MAX = 2,
};

static bool succeeded(natsStatus status, const char *what, struct error *error)
{
    return status == NATS_OK || refuse(error, "%s: %s", what, natsStatus_GetText(status));
}

static bool set_servers(natsOptions *nats, const char *servers, struct error *error)
{
    const char *urls[SERVERS_MAX];
    char list[4096], *rest = list;
    int count = 0;

    if (!TEXT_COPY(list, servers))
        return refuse(error, "the list of NATS servers is too long");
    for (; rest; count++) {
        if (count == SERVERS_MAX)
            return refuse(error, "there are over %d NATS servers (name a few)", SERVERS_MAX);
        urls[count] = text_trim(strsep(&rest, ","));
        if (!*urls[count])
            return refuse(error, "a NATS server is missing (write nats://HOST:4222)");
    }
    return succeeded(natsOptions_SetServers(nats, urls, count), "the NATS servers", error);
}

static bool set_credentials(natsOptions *nats, const char *path, struct error *error)
{
    FILE *file = fopen(path, "re");
    char line[1024] = "";

    if (!file)
        return refuse(error, "cannot read %s: %s", path, strerror(errno));
    if (fscanf(file, "%1023[^\r\n]", line) != 1)
        *line = '\0';
    fclose(file);

    char *user = text_trim(line), *password = strchr(user, ':');
    if (text_starts_with(user, "---"))
        return succeeded(natsOptions_SetUserCredentialsFromFiles(nats, path, NULL), path, error);
    if (!password)
        return refuse(error, "%s is no credentials (give a .creds file, or write USER:PASSWORD)",
                      path);
    *password++ = '\0';
    return succeeded(natsOptions_SetUserInfo(nats, user, password), path, error);
}

static bool set_tls(natsOptions *nats, const struct broker_options *options, struct error *error)
{
    if (!options->certificate != !options->key)
        return refuse(error, "a certificate and its key go together");
    if (!options->ca && !options->certificate)
        return true;
    return succeeded(natsOptions_SetSecure(nats, true), "TLS", error) &&
           (!options->ca || succeeded(natsOptions_LoadCATrustedCertificates(nats, options->ca),
                                      options->ca, error)) &&
           (!options->certificate ||
            succeeded(natsOptions_LoadCertificatesChain(nats, options->certificate, options->key),
                      options->certificate, error));
}

/* Having this is what keeps libnats from waiting for the first connection. */
static void note_connection(natsConnection *connection, void *unused)
{
    (void)connection, (void)unused;
}

/* And this from printing. The error stays with the connection. */
static void note_error(natsConnection *connection, natsSubscription *subscription,
                       natsStatus status, void *unused)
{
    (void)connection, (void)subscription, (void)status, (void)unused;
}

static bool set_persistence(natsOptions *nats, struct error *error)
{
    return !(natsOptions_SetErrorHandler(nats, note_error, NULL) ||
             natsOptions_SetMaxReconnect(nats, -1) ||
             natsOptions_SetReconnectWait(nats, RETRY_MS) ||
             natsOptions_SetTimeout(nats, PATIENCE_MS) ||
             natsOptions_SetWriteDeadline(nats, PATIENCE_MS) ||
             natsOptions_SetPingInterval(nats, PATIENCE_MS) ||
             natsOptions_SetMaxPingsOut(nats, PINGS_MAX) ||
             natsOptions_SetFailRequestsOnDisconnect(nats, true)) ||
           fail(error, "libnats refuses its options");
}

/* Attempts in the background do not say why they fail, so the first is made apart. */
static natsStatus connect_somehow(struct broker *broker, natsOptions *nats)
{
    broker->first_answer = natsConnection_Connect(&broker->connection, nats);
    if (broker->first_answer == NATS_OK)
        return NATS_OK;
    natsOptions_SetRetryOnFailedConnect(nats, true, note_connection, NULL);
    return natsConnection_Connect(&broker->connection, nats);
}

bool broker_open(struct broker *broker, const struct broker_options *options, struct error *error)
{
    natsOptions *nats = NULL;

    *broker = (struct broker){0};
    if (!is_site_name(options->site))
        return refuse(error, "\"%.60s\" cannot name a site (use letters, digits, - and _)",
                      options->site);
    text_format(broker->prefix, sizeof broker->prefix, "wattshed.%s.", options->site);
    if (natsOptions_Create(&nats) != NATS_OK)
        return fail_memory(error);

    bool ok = set_servers(nats, options->servers, error) && set_persistence(nats, error) &&
              (!options->credentials || set_credentials(nats, options->credentials, error)) &&
              set_tls(nats, options, error);
    natsStatus status = ok ? connect_somehow(broker, nats) : NATS_OK;
    natsOptions_Destroy(nats);
    return ok && (status == NATS_NOT_YET_CONNECTED || succeeded(status, "NATS", error));
}

static bool is_connected(const struct broker *broker)
{
    return natsConnection_Status(broker->connection) == NATS_CONN_STATUS_CONNECTED;
}

void broker_close(struct broker *broker)
{
    if (broker->connection && is_connected(broker))
        natsConnection_FlushTimeout(broker->connection, PARTING_MS);
    natsConnection_Destroy(broker->connection);
    broker->connection = NULL;
}

static const char *explain(natsStatus status)
{
    if (status == NATS_CONNECTION_AUTH_FAILED || status == NATS_NOT_PERMITTED)
        return "the credentials were refused";
    if (status == NATS_SSL_ERROR)
        return "TLS failed (check the authority, the server's name and our certificate)";
    return status == NATS_OK || status == NATS_NO_SERVER ? "no server answers"
                                                         : natsStatus_GetText(status);
}

bool broker_check(struct broker *broker, struct error *error)
{
    if (!is_connected(broker))
        return fail(error, "there is no connection to NATS: %s", explain(broker->first_answer));
    broker->first_answer = NATS_OK;
    return true;
}

bool broker_has_given_up(const struct broker *broker)
{
    return natsConnection_IsClosed(broker->connection);
}

struct subject {
    char text[SUBJECT_SIZE];
};

static struct subject subject_of(const struct broker *broker, const char *topic, const char *node)
{
    struct subject subject;

    text_format(subject.text, sizeof subject.text, "%s%s%s%s", broker->prefix, topic,
                node ? "." : "", node ? node : "");
    return subject;
}

natsSubscription *broker_listen(struct broker *broker, const char *topic, const char *node,
                                struct error *error)
{
    natsSubscription *subscription = NULL;
    natsStatus status = natsConnection_SubscribeSync(&subscription, broker->connection,
                                                     subject_of(broker, topic, node).text);

    if (status != NATS_OK)
        error_set(error, false, "cannot subscribe to NATS: %s", natsStatus_GetText(status));
    return subscription;
}

/* What waited for a connection would be stale, and would hold up what is fresh. */
static void publish(struct broker *broker, const char *subject, json_t *message)
{
    char *text = message && is_connected(broker) ? json_dumps(message, JSON_COMPACT) : NULL;

    if (text)
        natsConnection_PublishString(broker->connection, subject, text);
    free(text);
    json_decref(message);
}

void broker_publish(struct broker *broker, const char *topic, const char *node, json_t *message)
{
    publish(broker, subject_of(broker, topic, node).text, message);
}

void broker_reply(struct broker *broker, const struct delivery *request, json_t *message)
{
    publish(broker, request->reply_to, message);
}

static json_t *parse(const natsMsg *message)
{
    return json_loadb(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message), 0, NULL);
}

bool broker_receive(const struct broker *broker, natsSubscription *subscription, double patience_s,
                    struct delivery *delivery)
{
    natsMsg *message = NULL;
    natsStatus status =
        natsSubscription_NextMsg(&message, subscription, llround(1e3 * greater(patience_s, 0)));

    if (status != NATS_OK && status != NATS_TIMEOUT && status != NATS_SLOW_CONSUMER)
        clock_sleep(patience_s);
    if (status != NATS_OK)
        return false;

    const char *node = strchr(natsMsg_GetSubject(message) + strlen(broker->prefix), '.');
    delivery->message = parse(message);
    TEXT_COPY(delivery->node, node ? node + 1 : "");
    TEXT_COPY(delivery->reply_to, natsMsg_GetReply(message) ? natsMsg_GetReply(message) : "");
    natsMsg_Destroy(message);
    return true;
}

json_t *broker_ask(struct broker *broker, const char *topic, double patience_s, struct error *error)
{
    double until_s = clock_now_s() + patience_s;
    natsMsg *reply = NULL;

    while (!broker_check(broker, error) && clock_now_s() < until_s)
        clock_sleep(0.01);
    if (!broker_check(broker, error))
        return NULL;

    natsStatus status =
        natsConnection_Request(&reply, broker->connection, subject_of(broker, topic, NULL).text, "",
                               0, llround(1e3 * patience_s));
    json_t *answer = status == NATS_OK ? parse(reply) : NULL;
    natsMsg_Destroy(reply);
    if (!answer)
        error_set(error, false, "no coordinator answers for that site");
    return answer;
}
