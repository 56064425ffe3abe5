/*
 * One process's phases and token counts. Each waits behind an event in the stream, and goes to the
 * recorder once the GPU has passed that. Hold one lock around all but `notebook_follow`.
 */
#pragma once

#include <pthread.h>

#include "gpu/stopwatch.h"
#include "steer/batch.h"
#include "wire/link.h"

enum { PHASE_SIZE = 128, OPEN_PHASES_MAX = 64, NOTES_MAX = 1024 };

struct open_phase {
    pthread_t thread;
    char name[PHASE_SIZE];
};

struct waiting_note {
    char phase[PHASE_SIZE];
    double tokens;
    unsigned long events; /* that had been dropped, its own included */
};

struct notebook {
    struct link recorder;
    bool spread;
    double token_j;
    long batches;               /* that have been announced */
    struct batch_answer answer; /* the latest */

    bool has_cuda;
    struct stopwatch watch;
    char uuid[CUDA_UUID_SIZE];

    struct open_phase open[OPEN_PHASES_MAX]; /* oldest first */
    int open_count;

    struct waiting_note notes[NOTES_MAX]; /* a ring */
    unsigned long written, sent;
    char sent_phase[PHASE_SIZE];
};

/* `book` must be zeroed. It takes over the link. */
void notebook_open(struct notebook *book, struct link recorder);

/* Fails if too many phases are open. Both act for the calling thread. */
bool notebook_begin(struct notebook *book, void *stream, const char *name);
void notebook_end(struct notebook *book, void *stream);

void notebook_count(struct notebook *book, void *stream, double tokens);

/* Asks CUDA how far the stream has got, which can stall. Always call it from one thread. */
void notebook_follow(struct notebook *book);

/* Sends what the stream has passed, and hears the recorder. */
void notebook_poll(struct notebook *book);

/* Sends all that waits, without touching CUDA. */
void notebook_flush(struct notebook *book);

static inline bool notebook_is_waiting(const struct notebook *book)
{
    return book->sent != book->written;
}
