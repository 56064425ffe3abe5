/* The public API for phases, tokens, labels and batches: a socket, a lock and a thread. */
#include <wattshed/wattshed.h>

#include <math.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/places.h"
#include "base/text.h"
#include "base/thread.h"
#include "rank/annotations.h"
#include "rank/messages.h"
#include "rank/sized.h"

#define BUSY_POLL_S 0.005
#define QUIET_POLL_S 0.25
#define LAST_WORD_S 0.5
#define ANSWER_PATIENCE_S 2
#define ANSWER_POLL_S 0.0005
#define TOKENS_MAX 1e12

struct writer {
    struct annotations book;
    struct channel channel;
    pthread_cond_t written;
};

/* The functions take no handle, so that they can be called from anywhere in a program. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct writer *writer;
static bool tried;
static _Thread_local int phases_left_out;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

/* A child has no thread, and starts again with a connection of its own if it marks anything. */
static void start_afresh(void)
{
    if (writer)
        channel_abandon(&writer->channel);
    writer = NULL;
    tried = false;
    phases_left_out = 0;
    unlock();
}

static void say_last_word(void)
{
    lock();
    if (writer && writer->book.recorder.self) {
        annotations_flush(&writer->book);
        channel_drain(&writer->channel, LAST_WORD_S);
        link_close(&writer->book.recorder);
    }
    unlock();
}

static void handle_forks_and_exit(void)
{
    pthread_atfork(lock, unlock, start_afresh);
    atexit(say_last_word);
}

static void *follow(void *argument)
{
    struct writer *own = argument;

    for (bool connected = true; connected; clock_sleep(BUSY_POLL_S)) {
        lock();
        if (!annotations_is_waiting(&own->book))
            thread_wait(&own->written, &mutex, clock_now_s() + QUIET_POLL_S);
        unlock();
        annotations_follow(&own->book);
        lock();
        annotations_poll(&own->book);
        connected = own->book.recorder.self;
        unlock();
    }
    return NULL;
}

static struct writer *open_writer(const char *socket_path)
{
    struct writer *own = calloc(1, sizeof *own);
    struct error unused;
    pthread_t thread;

    if (!own)
        return NULL;
    annotations_open(&own->book, channel_open(&own->channel, socket_connect(socket_path, &unused),
                                              LEADER_MESSAGE_LIMIT));
    thread_init_condition(&own->written);
    if (thread_start(&thread, follow, own, "wattshed-notes"))
        pthread_detach(thread);
    else
        link_close(&own->book.recorder);
    return own;
}

/* Gives the annotations, locked, or NULL if nobody is recording. */
static struct annotations *take_book(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, handle_forks_and_exit);
    lock();
    if (!tried && environment(ENV_RECORDER))
        writer = open_writer(environment(ENV_RECORDER));
    tried = true;
    if (writer && writer->book.recorder.self)
        return &writer->book;
    unlock();
    return NULL;
}

static void return_book(void)
{
    pthread_cond_signal(&writer->written);
    unlock();
}

void ws_phase_begin(void *stream, const char *name)
{
    struct annotations *book = take_book();

    if (!book)
        return;
    if (phases_left_out || !annotations_begin(book, stream, name ? name : ""))
        phases_left_out++;
    return_book();
}

void ws_phase_end(void *stream)
{
    struct annotations *book = take_book();

    if (!book)
        return;
    if (phases_left_out)
        phases_left_out--;
    else
        annotations_end(book, stream);
    return_book();
}

void ws_tokens(void *stream, double count)
{
    struct annotations *book = count > 0 && count <= TOKENS_MAX ? take_book() : NULL;

    if (!book)
        return;
    annotations_count(book, stream, count);
    return_book();
}

void ws_label(const char *key, const char *value)
{
    struct annotations *book = key && value ? take_book() : NULL;
    char texts[2][MESSAGE_SIZE];

    if (!book)
        return;
    TEXT_COPY(texts[0], key);
    TEXT_COPY(texts[1], value);
    text_make_printable(texts[0]);
    text_make_printable(texts[1]);
    link_send(&book->recorder, message_label(texts[0], texts[1]));
    return_book();
}

double ws_joules_per_token(void)
{
    const struct annotations *book = take_book();

    if (!book)
        return NAN;
    double token_j = book->token_j;
    return_book();
    return token_j;
}

static int in_range(int figure)
{
    return figure > 0 && figure <= BATCH_FIGURE_MAX ? figure : 0;
}

static bool await_answer(long number, struct batch_answer *answer)
{
    for (double until_s = clock_now_s() + ANSWER_PATIENCE_S; clock_now_s() < until_s;
         clock_sleep(ANSWER_POLL_S)) {
        struct annotations *book = take_book();
        if (!book)
            return false;
        annotations_poll(book);
        *answer = book->answer;
        return_book();
        if (answer->number == number)
            return true;
    }
    return false;
}

/* A lever that was not offered stays as it is. */
static void take_figure(int *own, int given)
{
    if (in_range(*own) && given > 0)
        *own = given;
}

static void ask_for_batch(ws_batch *batch)
{
    struct annotations *book = take_book();
    struct batch_answer answer;

    if (!book)
        return;

    struct batch_call call = {
        .number = ++book->batches,
        .own = {in_range(batch->concurrency), in_range(batch->granule), in_range(batch->group_size),
                in_range(batch->completion_length)},
        .last_concurrency = in_range(batch->last_concurrency),
        .served = batch->served,
    };
    annotations_flush(book); /* so that the last batch is given its tokens */
    link_send(&book->recorder, message_batch(&call));
    return_book();
    if (!await_answer(call.number, &answer))
        return;
    take_figure(&batch->concurrency, answer.shape.concurrency);
    take_figure(&batch->group_size, answer.shape.group_size);
    take_figure(&batch->completion_length, answer.shape.completion_length);
    if (answer.pause_s > 0)
        clock_sleep(answer.pause_s);
}

void ws_batch_begin(ws_batch *batch)
{
    ws_batch own;

    if (!sized_read(&own, sizeof own, batch))
        return;
    ask_for_batch(&own);
    sized_write(batch, &own, sizeof own);
}
