#include "rank/annotations.h"

#include <math.h>

#include "base/places.h"
#include "base/text.h"
#include "rank/messages.h"

static long number_in(const char *variable)
{
    return environment(variable) ? strtol(environment(variable), NULL, 10) : 0;
}

static bool has_more_ranks(const char *in_all, const char *here)
{
    return number_in(here) > 0 && number_in(in_all) > number_in(here);
}

void annotations_open(struct annotations *book, struct link recorder)
{
    struct error unused;

    book->recorder = recorder;
    book->token_j = NAN;
    book->has_timer = event_timer_open(&book->watch, &unused);
    book->spread = has_more_ranks("WORLD_SIZE", "LOCAL_WORLD_SIZE") ||
                   has_more_ranks("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE") ||
                   has_more_ranks("PMI_SIZE", "MPI_LOCALNRANKS") ||
                   number_in("SLURM_STEP_NUM_NODES") > 1;
}

/* Only the first context that is met is followed. */
static void drop_event(struct annotations *book, void *stream)
{
    if (!book->has_timer || !event_timer_suits_thread(&book->watch))
        return;
    if (!*book->uuid)
        event_timer_find_gpu(&book->watch, book->uuid);
    if (event_timer_reserve(&book->watch, stream) >= 0)
        event_timer_drop(&book->watch, stream);
}

/* In a full ring the last note takes in the new one, so no count and no last phase is lost. */
static void write_note(struct annotations *book, void *stream, double tokens)
{
    if (book->written - book->sent < NOTES_MAX) {
        drop_event(book, stream);
        book->notes[book->written++ % NOTES_MAX] =
            (struct waiting_note){.events = book->watch.dropped};
    }

    struct waiting_note *note = &book->notes[(book->written - 1) % NOTES_MAX];
    TEXT_COPY(note->phase, book->open_count ? book->open[book->open_count - 1].name : "");
    note->tokens += tokens;
}

/* The calling thread's innermost phase, or -1. */
static int find_own(const struct annotations *book)
{
    int at = book->open_count - 1;

    while (at >= 0 && !pthread_equal(book->open[at].thread, pthread_self()))
        at--;
    return at;
}

bool annotations_begin(struct annotations *book, void *stream, const char *name)
{
    struct open_phase phase = {.thread = pthread_self()};
    int outer = find_own(book);

    if (book->open_count == OPEN_PHASES_MAX)
        return false;
    if (outer >= 0)
        TEXT_APPEND(phase.name, "%s/", book->open[outer].name);
    TEXT_APPEND(phase.name, "%s", name);
    text_make_printable(phase.name);
    book->open[book->open_count++] = phase;
    write_note(book, stream, 0);
    return true;
}

void annotations_end(struct annotations *book, void *stream)
{
    int at = find_own(book);

    if (at < 0)
        return;
    memmove(book->open + at, book->open + at + 1,
            (size_t)(--book->open_count - at) * sizeof *book->open);
    write_note(book, stream, 0);
}

void annotations_count(struct annotations *book, void *stream, double tokens)
{
    write_note(book, stream, tokens);
}

void annotations_follow(struct annotations *book)
{
    struct error unused;
    double elapsed_s;
    int slot;

    while (event_timer_pick(&book->watch, &slot, &elapsed_s, &unused) == LAP_DONE)
        continue;
}

/* A stream that cannot be timed holds nothing back. */
static bool is_passed(const struct annotations *book, const struct waiting_note *note)
{
    return book->watch.picked >= note->events || book->watch.failure;
}

/* All that is ready at one time makes one message. */
static void send_ready(struct annotations *book, bool all)
{
    struct note sum = {.gpu = book->uuid, .phase = book->sent_phase, .spread = book->spread};

    for (; annotations_is_waiting(book); book->sent++) {
        const struct waiting_note *note = &book->notes[book->sent % NOTES_MAX];
        if (!all && !is_passed(book, note))
            break;
        sum.phase = note->phase;
        sum.tokens += note->tokens;
    }
    bool changed = strcmp(sum.phase, book->sent_phase) != 0;
    if (changed || sum.tokens > 0)
        link_send(&book->recorder, message_note(&sum));
    if (changed)
        TEXT_COPY(book->sent_phase, sum.phase);
}

void annotations_poll(struct annotations *book)
{
    struct batch_answer answer;
    enum arrival arrival;
    json_t *message;

    send_ready(book, false);
    while ((arrival = link_receive(&book->recorder, &message)) == ARRIVED) {
        if (message_type(message) == MESSAGE_RATE)
            book->token_j = read_rate(message);
        else if (message_type(message) == MESSAGE_SHAPE && read_shape(message, &answer))
            book->answer = answer;
        json_decref(message);
    }
    if (arrival == LINK_ENDED) {
        link_close(&book->recorder);
        book->token_j = NAN;
    }
}

void annotations_flush(struct annotations *book)
{
    send_ready(book, true);
}
