#include "site/live/broker.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/client/requests.h"
#include "site/grant.h"
#include "site/live/site_messages.h"

#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

/* [SCHEME://][SECRET@]HOST[:PORT] */
struct url {
    const char *scheme; /* with its ://, or empty */
    bool has_secret;
    const char *address;
};

static struct url split_url(char *text)
{
    static const char *const schemes[] = {"nats://", "tls://"};
    struct url url = {.scheme = "", .address = text_trim(text)};

    for (int i = 0; i < COUNT_OF(schemes); i++)
        if (strncasecmp(url.address, schemes[i], strlen(schemes[i])) == 0)
            url.scheme = schemes[i];
    url.address += strlen(url.scheme);

    const char *at = strrchr(url.address, '@');
    url.has_secret = at;
    url.address = at ? at + 1 : url.address;
    return url;
}

static bool is_address(const char *text)
{
    size_t length = strspn(text, HOST_LETTERS);
    char *rest;

    if (*text == '[') {
        length = 1 + strspn(text + 1, "0123456789abcdefABCDEF:.");
        if (text[length++] != ']')
            return false;
    }
    if (length == 0 || text[length] != ':')
        return length > 0 && !text[length];

    unsigned long port = strtoul(text + length + 1, &rest, 10);
    return is_digit(text[length + 1]) && !*rest && port > 0 && port <= UINT16_MAX;
}

/*
 * A bad URL is not quoted, since there is no telling which part of it is the password. Some
 * versions of libnats decode a % in that, and none escapes it for the JSON that it is sent in.
 */
bool urls_read(const char *list, struct urls *urls, struct error *error)
{
    *urls = (struct urls){0};
    if (!TEXT_COPY(urls->text, list))
        return refuse(error, "is too long");
    for (char *rest = urls->text; rest;) {
        if (urls->count == URLS_MAX)
            return refuse(error, "has over %d servers (name a few)", URLS_MAX);
        char *item = text_trim(strsep(&rest, ","));
        struct url url = split_url(item);

        urls->items[urls->count++] = item;
        urls->ask_for_tls |= strcmp(url.scheme, "tls://") == 0;
        if (!is_address(url.address) || strpbrk(item, "%\"\\"))
            return refuse(error,
                          "has a bad URL, number %d (write nats://HOST:4222, with commas between "
                          "servers, and put a password in the credentials file)",
                          urls->count);
    }
    return true;
}

struct shown_urls urls_without_secrets(const char *list)
{
    char copy[MESSAGE_SIZE], *rest = copy;
    struct shown_urls shown = {""};

    TEXT_COPY(copy, list);
    while (rest) {
        struct url url = split_url(strsep(&rest, ","));

        TEXT_APPEND(shown.text, "%s%s%s%s", url.scheme, url.has_secret ? "***@" : "", url.address,
                    rest ? ", " : "");
    }
    return shown;
}

#define POLL_S 0.01

enum {
    RETRY_MS = 250,
    TIMEOUT_MS = 2000,
    FLUSH_MS = 300,
    PINGS_MAX = 2,
};

static bool succeeded(natsStatus status, const char *what, struct error *error)
{
    return status == NATS_OK || refuse(error, "%s: %s", what, natsStatus_GetText(status));
}

/* libnats writes a user and a password into JSON as they are. */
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
        return refuse(error, "%s holds no credentials (give a .creds file, or write USER:PASSWORD)",
                      path);
    if (strpbrk(user, "\"\\\t"))
        return refuse(
            error, "%s holds a \", \\ or tab, which libnats cannot send (choose another password)",
            path);
    *password++ = '\0';
    return succeeded(natsOptions_SetUserInfo(nats, user, password), path, error);
}

/* libnats ignores tls://, and would send the password to any server in the clear. */
static bool set_tls(natsOptions *nats, const struct broker_options *options,
                    const struct urls *urls, struct error *error)
{
    if (!options->certificate != !options->key)
        return refuse(error, "a certificate and its key go together");
    if (!options->ca && !options->certificate && !urls->ask_for_tls)
        return true;
    return succeeded(natsOptions_SetSecure(nats, true), "TLS", error) &&
           (!options->ca || succeeded(natsOptions_LoadCATrustedCertificates(nats, options->ca),
                                      options->ca, error)) &&
           (!options->certificate ||
            succeeded(natsOptions_LoadCertificatesChain(nats, options->certificate, options->key),
                      options->certificate, error));
}

/* With this callback set, libnats does not wait for the first connection. */
static void note_connection(natsConnection *connection, void *unused)
{
    (void)connection, (void)unused;
}

/* With this one set, libnats prints no errors. Both may be called after the broker is closed. */
static void note_error(natsConnection *connection, natsSubscription *subscription,
                       natsStatus status, void *unused)
{
    (void)connection, (void)subscription, (void)status, (void)unused;
}

static bool set_retries(natsOptions *nats, struct error *error)
{
    return !(natsOptions_SetErrorHandler(nats, note_error, NULL) ||
             natsOptions_SetMaxReconnect(nats, -1) ||
             natsOptions_SetReconnectWait(nats, RETRY_MS) ||
             natsOptions_SetTimeout(nats, TIMEOUT_MS) ||
             natsOptions_SetWriteDeadline(nats, TIMEOUT_MS) ||
             natsOptions_SetPingInterval(nats, TIMEOUT_MS) ||
             natsOptions_SetMaxPingsOut(nats, PINGS_MAX) ||
             natsOptions_SetFailRequestsOnDisconnect(nats, true)) ||
           fail(error, "libnats refuses its options");
}

/* Attempts in the background do not say why they fail, so the first is made in the foreground. */
static natsStatus connect_with_retry(struct broker *broker, natsOptions *nats)
{
    broker->first_status = natsConnection_Connect(&broker->connection, nats);
    if (broker->first_status == NATS_OK)
        return NATS_OK;
    natsOptions_SetRetryOnFailedConnect(nats, true, note_connection, NULL);
    return natsConnection_Connect(&broker->connection, nats);
}

bool broker_open(struct broker *broker, const struct broker_options *options, struct error *error)
{
    natsOptions *nats = NULL;
    struct error fault;
    struct urls urls;

    *broker = (struct broker){0};
    if (!is_site_name(options->site))
        return refuse(error, "\"%.60s\" cannot name a site (use letters, digits, - and _)",
                      options->site);
    text_format(broker->prefix, sizeof broker->prefix, "wattshed.%s.", options->site);
    if (!urls_read(options->servers, &urls, &fault))
        return refuse(error, "the list of NATS servers %s", fault.text);
    if (natsOptions_Create(&nats) != NATS_OK)
        return fail_memory(error);

    bool ok = succeeded(natsOptions_SetServers(nats, urls.items, urls.count), "NATS", error) &&
              set_retries(nats, error) &&
              (!options->credentials || set_credentials(nats, options->credentials, error)) &&
              set_tls(nats, options, &urls, error);
    natsStatus status = ok ? connect_with_retry(broker, nats) : NATS_OK;
    natsOptions_Destroy(nats);
    return ok && (status == NATS_NOT_YET_CONNECTED || succeeded(status, "NATS", error));
}

static bool is_connected(const struct broker *broker)
{
    return natsConnection_Status(broker->connection) == NATS_CONN_STATUS_CONNECTED;
}

/*
 * The library itself is left open until the process ends. Up to version 3.10, closing it frees
 * memory that OpenSSL may free again at exit.
 */
void broker_close(struct broker *broker)
{
    if (broker->connection && is_connected(broker))
        natsConnection_FlushTimeout(broker->connection, FLUSH_MS);
    natsConnection_Destroy(broker->connection);
    broker->connection = NULL;
}

static const char *explain(natsStatus status)
{
    if (status == NATS_CONNECTION_AUTH_FAILED || status == NATS_NOT_PERMITTED)
        return "the credentials were refused";
    if (status == NATS_SSL_ERROR)
        return "TLS failed (check the authority, the server's name and our certificate)";
    if (status == NATS_SECURE_CONNECTION_WANTED)
        return "the server does not offer TLS";
    return status == NATS_OK || status == NATS_NO_SERVER ? "no server answers"
                                                         : natsStatus_GetText(status);
}

bool broker_check(struct broker *broker, struct error *error)
{
    if (!is_connected(broker))
        return fail(error, "there is no connection to NATS: %s", explain(broker->first_status));
    broker->first_status = NATS_OK;
    return true;
}

bool broker_check_permitted(const struct broker *broker, struct error *error)
{
    const char *unused; /* which another thread may be writing */

    return natsConnection_GetLastError(broker->connection, &unused) != NATS_NOT_PERMITTED ||
           fail(error, "NATS has denied access to a subject (its log says which; permit that, and "
                       "restart)");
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
    publish(broker, subject_of(broker, topic, node).text, message);
}

void broker_reply(struct broker *broker, const struct delivery *request, json_t *message)
{
    if (publish(broker, request->reply_to, message) == NATS_MAX_PAYLOAD)
        publish(broker, request->reply_to,
                message_trouble("the answer is too large for NATS (raise its max_payload)"));
}

static json_t *parse(const natsMsg *message)
{
    return json_loadb(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message), 0, NULL);
}

/* libnats would wait by the wall clock, and so for an hour if that were set back by one. */
static natsMsg *await_message(natsSubscription *subscription, double timeout_s)
{
    double until_s = clock_now_s() + timeout_s;
    natsMsg *message = NULL;

    while (natsSubscription_NextMsg(&message, subscription, 0) != NATS_OK) {
        double left_s = until_s - clock_now_s();

        if (left_s <= 0)
            return NULL;
        clock_sleep(lesser(left_s, POLL_S));
    }
    return message;
}

bool broker_receive(const struct broker *broker, natsSubscription *subscription, double timeout_s,
                    struct delivery *delivery)
{
    natsMsg *message = await_message(subscription, timeout_s);

    if (!message)
        return false;

    const char *node = strchr(natsMsg_GetSubject(message) + strlen(broker->prefix), '.');
    delivery->message = parse(message);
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
                                     subject_of(broker, TOPIC_STATUS, NULL).text, text,
                                     llround(1e3 * timeout_s));
    json_t *answer = reply ? parse(reply) : NULL;

    natsMsg_Destroy(reply);
    free(text);
    json_decref(request);
    return answer;
}

json_t *broker_ask_status(struct broker *broker, double timeout_s, struct error *error)
{
    double until_s = clock_now_s() + timeout_s;

    while (!broker_check(broker, error)) {
        if (clock_now_s() >= until_s)
            return NULL;
        clock_sleep(POLL_S);
    }
    json_t *answer = ask_status(broker, timeout_s);
    json_t *result = json_incref(read_result(answer));

    if (answer && !result)
        error_set(error, false, "%s", read_trouble(answer));
    else if (!answer && broker_check_permitted(broker, error))
        error_set(error, false, "no coordinator answers for that site");
    json_decref(answer);
    return result;
}
