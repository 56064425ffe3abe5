#include "site/live/history_stream.h"

#include <math.h>

#include "base/clock.h"
#include "base/phrase.h"
#include "base/text.h"
#include "site/live/history_recorder.h"
#include "site/live/site_messages.h"
#include "tables/timestamp.h"

#define MOST_BYTES (INT64_C(8) << 30)
#define LEAST_BYTES (INT64_C(256) << 10)
#define NEARLY_FULL 0.9
#define NANOSECONDS 1e9
#define TO_BE_HALVED "being sized"

enum { BATCH = 256, CONSUMER_TRIES = 15, CONSUMER_WAIT_MS = 2000 };

static struct subject stream_name(const struct broker *broker)
{
    struct subject name;

    text_format(name.text, sizeof name.text, "wattshed-%s-history", broker->options.site);
    return name;
}

struct subject history_subject(const struct broker *broker, bool is_pilot, long day)
{
    struct phrase last = day == LIMITS_DAY ? (struct phrase){"limits"} : phrase_format("%ld", day);

    return broker_subject(broker, is_pilot ? TOPIC_HISTORY ".pilot" : TOPIC_HISTORY ".live",
                          last.text);
}

/*
 * A JetStream that is full refuses every write, the leader record's too. It does not tell its size,
 * but it refuses a stream whose `max_bytes` does not fit. So the stream is made as large as can be,
 * and is then halved. Its description says if that is still to be done.
 */
static natsStatus make_stream(struct store *store, double kept_s, int replicas, jsStreamInfo **info)
{
    struct subject name = stream_name(store->broker);
    struct subject all = broker_subject(store->broker, TOPIC_HISTORY, ">");
    natsStatus status = NATS_ERR;
    jsStreamConfig config;

    jsStreamConfig_Init(&config);
    config.Name = name.text;
    config.Description = TO_BE_HALVED;
    config.Subjects = (const char *[]){all.text};
    config.SubjectsLen = 1;
    config.MaxAge = llround(kept_s * NANOSECONDS);
    config.Replicas = replicas;
    config.DenyDelete = config.DenyPurge = true;
    for (config.MaxBytes = 2 * MOST_BYTES; status == NATS_ERR && config.MaxBytes > LEAST_BYTES;
         config.MaxBytes /= 2)
        status = js_AddStream(info, store->stream, &config, NULL, NULL);
    return status;
}

static natsStatus halve_stream(struct store *store, jsStreamConfig config)
{
    config.Description = NULL;
    config.MaxBytes /= 2;
    return js_UpdateStream(NULL, store->stream, &config, NULL, NULL);
}

static void review_stream(struct store *store, jsStreamInfo *info, double kept_s, int replicas,
                          struct warnings *warnings)
{
    jsStreamConfig *config = info->Config;
    bool keeps_less = config->MaxAge > 0 && config->MaxAge < llround(kept_s * NANOSECONDS);
    double held_s = clock_epoch_s() - (double)info->State.FirstTime / NANOSECONDS;

    if (config->MaxBytes > 0 && (double)info->State.Bytes > NEARLY_FULL * (double)config->MaxBytes)
        warn(warnings,
             "the history has nearly filled its %s, so it will hold only about %.0f days (raise "
             "the max_bytes of the stream %s)",
             phrase_of((double)config->MaxBytes, "B").text, held_s / DAY_S, config->Name);
    if (keeps_less) {
        config->MaxAge = llround(kept_s * NANOSECONDS);
        if (js_UpdateStream(NULL, store->stream, config, NULL, NULL) != NATS_OK)
            warn(warnings, "JetStream refuses to keep the history as long as --keep-history asks");
    }
    if (config->Replicas < replicas) {
        config->Replicas = replicas;
        if (js_UpdateStream(NULL, store->stream, config, NULL, NULL) != NATS_OK)
            warn(warnings, "JetStream refuses to give the history %d replicas", replicas);
    }
}

/* The bucket is made first, so that the history cannot take its place. */
bool history_stream_prepare(struct store *store, double kept_s, struct warnings *warnings,
                            struct error *error)
{
    int replicas = store_count_replicas(store, error);
    jsStreamInfo *info = NULL;

    if (!replicas)
        return false;

    natsStatus status =
        js_GetStreamInfo(&info, store->stream, stream_name(store->broker).text, NULL, NULL);
    if (status == NATS_NOT_FOUND)
        status = make_stream(store, kept_s, replicas, &info);
    if (info && info->Config->Description && strcmp(info->Config->Description, TO_BE_HALVED) == 0)
        status = halve_stream(store, *info->Config);
    else if (info)
        review_stream(store, info, kept_s, replicas, warnings);
    jsStreamInfo_Destroy(info);
    return status == NATS_OK || fail(error, "%s",
                                     status == NATS_ERR ? "JetStream has no room for its stream"
                                                        : store_explain(status));
}

/* libnats would acknowledge each message, which takes as long again and needs more permissions. */
struct download {
    struct store *store;
    natsInbox *inbox;
    natsSubscription *subscription;
    jsConsumerInfo *consumer;
    uint64_t left;
};

/* A cluster gives a consumer to any of its servers, for some minutes even to one that has died. */
static natsStatus add_consumer(struct download *download, const char *subject)
{
    struct store *store = download->store;
    natsStatus status = NATS_TIMEOUT;
    jsErrCode code = JSStreamGeneralError;
    jsConsumerConfig config;
    jsOptions options;

    jsOptions_Init(&options);
    options.Wait = CONSUMER_WAIT_MS;
    jsConsumerConfig_Init(&config);
    config.FilterSubject = subject;
    config.AckPolicy = js_AckNone;
    config.InactiveThreshold = llround(2 * store->timeout_s * NANOSECONDS);
    config.MemoryStorage = true;
    for (int i = 0; i < CONSUMER_TRIES && status == NATS_TIMEOUT &&
                    broker_check_permitted(store->broker, &(struct error){0});
         i++)
        status = js_AddConsumer(&download->consumer, store->stream, stream_name(store->broker).text,
                                &config, &options, &code);
    return code == JSStreamNotFoundErr ? NATS_NOT_FOUND : status;
}

static natsStatus begin_download(struct download *download, const char *subject)
{
    natsStatus status = natsInbox_Create(&download->inbox);

    if (status == NATS_OK)
        status = natsConnection_SubscribeSync(&download->subscription,
                                              download->store->broker->connection, download->inbox);
    if (status == NATS_OK)
        status = add_consumer(download, subject);
    download->left = status == NATS_OK ? download->consumer->NumPending : 0;
    return status;
}

static void end_download(struct download *download)
{
    if (download->consumer)
        js_DeleteConsumer(download->store->stream, download->consumer->Stream,
                          download->consumer->Name, NULL, NULL);
    jsConsumerInfo_Destroy(download->consumer);
    natsSubscription_Destroy(download->subscription);
    natsInbox_Destroy(download->inbox);
}

static natsStatus ask_for_batch(const struct download *download, int count)
{
    char subject[2 * SUBJECT_SIZE];

    text_format(subject, sizeof subject, "$JS.API.CONSUMER.MSG.NEXT.%s.%s",
                download->consumer->Stream, download->consumer->Name);
    return natsConnection_PublishRequestString(
        download->store->broker->connection, subject, download->inbox,
        phrase_format("{\"batch\":%d,\"no_wait\":true}", count).text);
}

/* A message without a reply subject is JetStream's own, and ends a batch early. */
static bool read_batch(struct download *download, struct record_reader *reader, natsStatus *status,
                       struct error *error)
{
    int count = (int)lesser((double)download->left, BATCH);
    bool ok = true;

    *status = ask_for_batch(download, count);
    while (ok && *status == NATS_OK && count-- > 0) {
        natsMsg *message = NULL;
        const char *code = "";

        *status = natsSubscription_NextMsg(&message, download->subscription,
                                           llround(1e3 * download->store->timeout_s));
        if (message && natsMsg_GetReply(message)) {
            json_auto_t *record = broker_parse(message);

            ok = record_read(reader, record, error);
            download->left--;
        } else if (message) {
            natsMsgHeader_Get(message, "Status", &code);
            if (strcmp(code, "404") == 0) /* the rest have expired meanwhile */
                download->left = 0;
            else if (strcmp(code, "408") != 0)
                *status = NATS_ERR;
            count = 0;
        }
        natsMsg_Destroy(message);
    }
    return ok;
}

bool history_stream_read(struct store *store, struct subject subject, struct record_reader *reader,
                         struct error *error)
{
    struct download download = {.store = store};
    bool ok = true;

    if (!store_connect(store, error))
        return false;

    natsStatus status = begin_download(&download, subject.text);
    while (ok && status == NATS_OK && download.left > 0)
        ok = read_batch(&download, reader, &status, error);
    end_download(&download);
    if (!ok || status == NATS_OK)
        return ok;
    if (status == NATS_NOT_FOUND)
        return fail(error, "site %s has no history (check --site, or run fleet serve first)",
                    store->broker->options.site);
    return broker_check_permitted(store->broker, error) &&
           fail(error, "cannot read the history in JetStream: %s", store_explain(status));
}
