#include "site/live/history_writer.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "site/live/history_stream.h"

#define TIMEOUT_S 5
#define RETRY_S 0.5
#define REVIEW_S 20 /* between looks at the stream's size and replicas */
#define EXIT_TIMEOUT_S 2

enum { WAITING_MAX_BYTES = 32 << 20, FAILURES_IGNORED = 3 };

struct waiting_record {
    struct waiting_record *next;
    long day;
    size_t size;
    char text[];
};

struct history_writer {
    struct broker_options options;
    bool is_pilot;
    double kept_s;
    pthread_t thread;

    /* The thread's own. */
    struct broker broker;
    struct store store;
    struct waiting_record *sending;
    uint64_t sequence; /* of the last record that was stored */
    double review_due_s;
    int failures; /* in a row */

    pthread_mutex_t mutex; /* over all the rest */
    pthread_cond_t changed;
    struct waiting_record *first, *last;
    size_t waiting_bytes;
    bool stopping;
    bool has_dropped, may_have_lost;
    struct warnings of_stream;
    struct error trouble;
};

static struct waiting_record *take_oldest(struct history_writer *writer)
{
    struct waiting_record *oldest = writer->first;

    if (oldest) {
        writer->first = oldest->next;
        writer->waiting_bytes -= oldest->size;
    }
    return oldest;
}

void history_writer_add(void *self, long day, json_t *record)
{
    struct history_writer *writer = self;
    char *text = json_dumps(record, JSON_COMPACT);
    size_t size = text ? strlen(text) : 0;
    struct waiting_record *added = text ? malloc(sizeof *added + size + 1) : NULL;

    if (added) {
        *added = (struct waiting_record){NULL, day, size};
        memcpy(added->text, text, size + 1);
    }
    free(text);
    json_decref(record);

    pthread_mutex_lock(&writer->mutex);
    if (added) {
        *(writer->first ? &writer->last->next : &writer->first) = added;
        writer->last = added;
        writer->waiting_bytes += size;
    }
    writer->has_dropped |= !added || writer->waiting_bytes > WAITING_MAX_BYTES;
    while (writer->waiting_bytes > WAITING_MAX_BYTES)
        free(take_oldest(writer));
    pthread_cond_signal(&writer->changed);
    pthread_mutex_unlock(&writer->mutex);
}

bool history_writer_check(struct history_writer *writer, struct warnings *warnings)
{
    pthread_mutex_lock(&writer->mutex);
    if (writer->has_dropped)
        warn(warnings, "some of the history was dropped, since JetStream did not take it");
    warnings_add(warnings, &writer->of_stream);
    if (*writer->trouble.text)
        warn(warnings, "the history is not being stored: %s", writer->trouble.text);

    bool may_have_lost = writer->may_have_lost;
    writer->may_have_lost = false;
    pthread_mutex_unlock(&writer->mutex);
    return may_have_lost;
}

static bool review_if_due(struct history_writer *writer, struct error *error)
{
    struct warnings warnings = {0};

    if (clock_now_s() < writer->review_due_s)
        return true;
    if (!history_stream_prepare(&writer->store, writer->kept_s, &warnings, error))
        return false;
    writer->review_due_s = clock_now_s() + REVIEW_S;
    pthread_mutex_lock(&writer->mutex);
    writer->of_stream = warnings;
    pthread_mutex_unlock(&writer->mutex);
    return true;
}

/* A sequence that falls back shows a stream that was removed, and a failure may hide one. */
static bool publish(struct history_writer *writer, struct error *error)
{
    const struct waiting_record *record = writer->sending;
    jsPubAck *ack = NULL;
    natsStatus status =
        js_Publish(&ack, writer->store.stream,
                   history_subject(&writer->broker, writer->is_pilot, record->day).text,
                   record->text, (int)record->size, NULL, NULL);

    if (status != NATS_OK && status != NATS_MAX_PAYLOAD)
        return fail(error, "JetStream cannot be written to, as %s", store_explain(status));
    pthread_mutex_lock(&writer->mutex);
    writer->has_dropped |= !ack;
    writer->may_have_lost |= ack && (ack->Sequence <= writer->sequence || writer->failures);
    pthread_mutex_unlock(&writer->mutex);
    writer->sequence = ack ? ack->Sequence : writer->sequence;
    jsPubAck_Destroy(ack);
    return true;
}

static bool send_record(struct history_writer *writer)
{
    struct error error;

    if (broker_maintain(&writer->broker)) {
        store_close(&writer->store);
        writer->review_due_s = 0;
    }

    bool ok = broker_check(&writer->broker, &error) && review_if_due(writer, &error) &&
              publish(writer, &error);

    writer->failures = ok ? 0 : writer->failures + 1;
    writer->review_due_s = ok ? writer->review_due_s : 0;
    pthread_mutex_lock(&writer->mutex);
    writer->trouble = writer->failures > FAILURES_IGNORED ? error : (struct error){0};
    pthread_mutex_unlock(&writer->mutex);
    return ok;
}

/* Returns NULL once it is stopping and nothing waits. */
static struct waiting_record *await_record(struct history_writer *writer)
{
    pthread_mutex_lock(&writer->mutex);
    while (!writer->first && !writer->stopping)
        pthread_cond_wait(&writer->changed, &writer->mutex);

    struct waiting_record *record = take_oldest(writer);
    pthread_mutex_unlock(&writer->mutex);
    return record;
}

/* Returns false if it is stopping. */
static bool await_retry(struct history_writer *writer)
{
    double until_s = clock_now_s() + RETRY_S;

    pthread_mutex_lock(&writer->mutex);
    bool goes_on = !writer->stopping;
    while (!writer->stopping && clock_now_s() < until_s)
        thread_wait(&writer->changed, &writer->mutex, until_s);
    pthread_mutex_unlock(&writer->mutex);
    return goes_on;
}

/* Whatever keeps the broker from opening, the coordinator meets too and reports. */
static void *run_writer(void *argument)
{
    struct history_writer *writer = argument;
    struct error unused;

    writer->sending = await_record(writer);
    if (writer->sending)
        broker_open(&writer->broker, &writer->options, &unused);
    while (writer->sending) {
        if (send_record(writer)) {
            free(writer->sending);
            writer->sending = await_record(writer);
        } else if (!await_retry(writer)) {
            break;
        }
    }
    store_close(&writer->store);
    broker_close(&writer->broker);
    return NULL;
}

struct history_writer *history_writer_start(const struct broker_options *options, bool is_pilot,
                                            double kept_s, struct error *error)
{
    struct history_writer *writer = malloc(sizeof *writer);

    if (writer) {
        *writer = (struct history_writer){*options, is_pilot, kept_s,
                                          .store = {&writer->broker, .timeout_s = TIMEOUT_S},
                                          .mutex = PTHREAD_MUTEX_INITIALIZER};
        thread_init_condition(&writer->changed);
        if (thread_start(&writer->thread, run_writer, writer, "history"))
            return writer;
    }
    free(writer);
    error_set(error, false, "cannot start the thread that stores the history");
    return NULL;
}

/* A thread that is still running keeps its memory. */
bool history_writer_stop(struct history_writer *writer)
{
    if (!writer)
        return true;
    pthread_mutex_lock(&writer->mutex);
    writer->stopping = true;
    pthread_cond_signal(&writer->changed);
    pthread_mutex_unlock(&writer->mutex);
    if (!thread_join(writer->thread, clock_now_s() + EXIT_TIMEOUT_S))
        return false;

    bool stored_all = !writer->sending;
    free(writer->sending);
    while (writer->first)
        free(take_oldest(writer));
    free(writer);
    return stored_all;
}
