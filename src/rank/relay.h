/*
 * Carries messages between the main session and the ranks under other sessions, in rounds of an
 * all-gather. Each rank's packet holds the next bytes that it has to send. Rank 0 passes the
 * others' lines up its multiplexer to the main session, and its own packet holds what came down.
 * Only that packet is read by all, so rank 0 sets the pace and names the last round, and every rank
 * makes the same number of calls.
 *
 * The rest of a packet holds the cells that have risen in its rank's table of arrivals. Rank 0
 * merges them into its own, and so its next packet has the latest arrivals of the whole job.
 *
 * The first two rounds are only headers: each rank names its session, and rank 0 then says whether
 * there is anything to relay. They must stay as they are, so that any two versions can stop
 * cleanly.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/channel.h"
#include "rank/arrivals.h"

/*
 * A rank's link to the main session, which may not be its own. Until the relay has found that out,
 * messages go to the rank's own session, and copies wait in case they must go further.
 *
 * One thread uses the link, and the relay's thread carries its messages.
 */
enum route_kind { ROUTE_UNKNOWN, ROUTE_DIRECT, ROUTE_RELAYED };

struct route {
    int rank;
    struct link direct; /* to the rank's own session */
    _Atomic enum route_kind kind;
    atomic_bool closed; /* by the rank */
    atomic_bool cut;    /* nothing more will be relayed */

    pthread_mutex_t mutex; /* for these two */
    struct buffer outbox;
    json_t *inbox;
};

/* Takes over `direct`. A remote main session is told of any `no_control_reason`. */
struct link route_open(struct route *route, int rank, struct link direct,
                       const char *no_control_reason);

/* Call once both threads are done with it. */
void route_free(struct route *route);

#define RELAY_PERIOD_S 0.1

/* Once a rank has left, how long the others have for reporting the same steps. */
#define RELAY_GRACE_S 0.5

/* Rank 0 needs a multiplexer, and rank 1 a way to say that rank 0 has none. */
enum { MUX_CONNECTIONS = 2 };

enum { PACKET_SIZE = 8192 };

struct packet_header {
    uint32_t version;
    uint16_t flags, length;
    uint64_t session_id;
};

struct packet {
    struct packet_header header;
    char bytes[PACKET_SIZE - sizeof(struct packet_header)];
};

struct relay_options {
    int rank, ranks;
    uint64_t session_id;       /* tells this rank's session from all others; 0 without one */
    struct route *route;       /* NULL without a session */
    struct channel *mux;       /* a second connection to it, open only on the first ranks */
    struct arrivals *arrivals; /* may be NULL */
};

struct relay {
    struct relay_options options;
    long round;
    struct packet packet;   /* this rank's */
    char *packets;          /* every rank's */
    struct buffer *partial; /* lines that are not whole yet: each rank's, or only rank 0's */
    json_t *last_ops;
    struct arrivals sent;
    double hurried_s;

    /* Rank 0's. */
    bool left;        /* its own rank has left */
    bool has_backlog; /* another rank has more to send */
    bool collecting;  /* this round brings the others' arrivals, so the next follows at once */
    double ends_s;
};

/* Fails without memory, and must be closed even then. */
bool relay_open(struct relay *relay, const struct relay_options *options);

/* Fills in `packet` and returns its size, for gathering into `packets`. */
size_t relay_prepare(struct relay *relay, bool leaving, double now_s);

/* Reads `packets`, and says when the next round is due. */
enum next_round { NO_ROUND, ROUND_AT_ONCE, ROUND_AFTER_PERIOD };
enum next_round relay_receive(struct relay *relay, double now_s);

/*
 * Whether new arrivals make the next round due before its period is up. That is once a period at
 * most.
 */
bool relay_hurries(struct relay *relay, double now_s);

/* Whether rank 0 knows of ranks that can reach the main session no other way. */
bool relay_is_needed(const struct relay *relay);

/* Ends all that was relayed. The main session is told of `trouble`, unless that is NULL. */
void relay_close(struct relay *relay, const char *trouble);
