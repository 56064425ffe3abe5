/*
 * Carries messages between the leader and the ranks under other runs, in rounds of an all-gather.
 * Each rank's part holds the next bytes of what it has to say. Rank 0 passes the others' lines up
 * its multiplexer to the leader, and its own part holds what came down. Only that part is read by
 * all, so rank 0 sets the pace and names the last round, and every rank makes the same number of
 * calls.
 *
 * The first two rounds are only headers: each rank names its run, and rank 0 then says whether
 * there is anything to relay. They must stay as they are, so that any two versions can part
 * cleanly.
 */
#pragma once

#include <stdint.h>

#include "base/channel.h"
#include "rank/route.h"

#define RELAY_PERIOD_S 0.1

/* Once a rank has left, how long the others have for reporting the same steps. */
#define RELAY_GRACE_S 0.5

/* Rank 0 needs a multiplexer, and rank 1 a way to say that rank 0 has none. */
enum { MUX_HOLDERS = 2 };

enum { PART_SIZE = 8192 };

struct part_header {
    uint32_t version;
    uint16_t flags, length;
    uint64_t run;
};

struct part {
    struct part_header header;
    char bytes[PART_SIZE - sizeof(struct part_header)];
};

struct relay_options {
    int rank, ranks;
    uint64_t run;        /* tells this rank's run from all others; 0 outside any */
    struct route *route; /* NULL outside a run */
    struct channel *mux; /* a second connection to the run, open only on the first ranks */
};

struct relay {
    struct relay_options options;
    long round;
    struct part part;       /* this rank's */
    char *parts;            /* every rank's */
    struct buffer *partial; /* lines that are not whole yet: each rank's, or only rank 0's */
    json_t *last_ops;

    /* Rank 0's. */
    bool left;  /* its own rank has */
    bool hurry; /* another rank has more to say */
    double ends_s;
};

/* Fails without memory, and must be closed even then. */
bool relay_open(struct relay *relay, const struct relay_options *options);

/* Fills in `part` and returns its size, for gathering into `parts`. */
size_t relay_speak(struct relay *relay, bool leaving, double now_s);

/* Reads `parts`, and says when the next round is due. */
enum next_round { NO_ROUND, ROUND_AT_ONCE, ROUND_AFTER_PERIOD };
enum next_round relay_listen(struct relay *relay, double now_s);

/* Whether rank 0 knows of ranks that can reach their leader no other way. */
bool relay_is_needed(const struct relay *relay);

/* Ends all that was relayed. The leader is told of `trouble`, unless that is NULL. */
void relay_close(struct relay *relay, const char *trouble);
