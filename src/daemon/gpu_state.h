/*
 * Where the threads meet over one GPU. Its worker changes it and its monitor reads it, and each
 * posts here what it knows. Nobody calls the driver or touches a file with the mutex held, so those
 * who only look are never held up by a GPU that hangs.
 */
#pragma once

#include <pthread.h>

#include "daemon/billing.h"
#include "daemon/gpu_processes.h"
#include "daemon/holder.h"
#include "site/permit.h"

/* A worker that has not come round for so long is taken to be stuck in the driver. */
#define STALL_S 4

enum lease_ending {
    LET_GO,
    FELL_SILENT,
    CROWDED_OUT,
    WAS_RESET,
    UNJOURNALLED,
    SHUT_DOWN,
    LEASE_ENDINGS
};

struct tenure {
    bool held;
    struct owner owner;
    pid_t pid;
    double since_s;
    int mhz[CLOCK_KINDS], limit_w; /* as asked for; 0 where it is as found */
    char run[RUN_NAME_SIZE];
    struct job_claims claims;
};

/* The worker's part of what is known. */
struct worklog {
    double posted_s;
    char uuid[GPU_TEXT_SIZE]; /* empty until the GPU has been opened */
    struct error unopened;    /* each of these is empty, or says why */
    struct error unrestored;
    bool damaged; /* an entry has been set aside */
    struct tenure tenure;
    long endings[LEASE_ENDINGS], requests[REQUEST_FATES], journal_failures;
};

/* The cap's part. It is zeroed outside a site. */
struct cap_view {
    int least_w, top_w; /* 0 until the GPU has been read, and then these two are known: */
    int ceiling_w, limit_w;
    bool settled;       /* a first limit has been tried for, or cannot be */
    struct error stuck; /* empty, or why the limit cannot be relied on to follow a grant */
};

/* The monitor's part: the GPU's sensors, and the energy since the daemon started. */
struct readings {
    struct energy_counter counter; /* which also has the latest sample */
    struct error fault;            /* why that sample has no energy, or empty */
    double fresh_s;                /* when the energy last moved */
    double stale_s;                /* after which the readings must not be used */
    double capped_s;               /* when the power limit last held the GPU back, or NAN */
};

static inline void readings_open(struct readings *readings, double period_s, double now_s)
{
    *readings =
        (struct readings){.fresh_s = now_s, .stale_s = now_s + SENSOR_STALE_S, .capped_s = NAN};
    energy_counter_init(&readings->counter, period_s, now_s);
}

struct energy_update readings_add(struct readings *readings, const struct gpu_sample *sample);

static inline bool readings_are_stale(const struct readings *readings, double now_s)
{
    return now_s > readings->stale_s;
}

struct gpu_view {
    int index;
    struct worklog work;
    struct permit permit;
    struct cap_view cap;
    char model[GPU_TEXT_SIZE];
    struct readings readings;
    struct tenants tenants;
    struct billing billing;
};

struct gpu_state {
    const struct daemon_context *daemon_context;
    int bell;   /* an eventfd, which wakes the worker */
    int safe_w; /* its part of the node's safe share */

    pthread_mutex_t mutex; /* over all the rest */
    pthread_cond_t changed;
    struct gpu_view view;
    struct client *queue; /* for the worker, oldest first */
    bool closing;
    bool engaged;         /* the worker has a client or a cap, and so may have to change the GPU */
    bool granted;         /* the permit is from a grant */
    bool reading_wanted;  /* before the monitor's next is due */
    bool booking_changed; /* since the monitor stored it */
};

bool gpu_state_open(struct gpu_state *gpu_state, const struct daemon_context *daemon_context,
                    int index, double now_s, struct error *error);

/* Before its threads start, gives it its part of the safe share of a node with so many GPUs. */
void gpu_state_share(struct gpu_state *gpu_state, int gpu_count);

/* Lowers the permit to what was stored, unless a grant has come first. */
void gpu_state_resume(struct gpu_state *gpu_state, int fallback_w);

/* One that is closing takes no more. */
void gpu_state_grant(struct gpu_state *gpu_state, struct permit permit);

/* Keeps a trouble, or with NULL its absence. It is logged only as it begins. */
void gpu_state_note(const struct gpu_state *gpu_state, struct error *kept,
                    const struct error *trouble);

void gpu_state_ring(const struct gpu_state *gpu_state);

/* Ends its grant, and tells its threads to finish. Free it only once they have. */
void gpu_state_close(struct gpu_state *gpu_state);
void gpu_state_free(struct gpu_state *gpu_state);

void gpu_state_look(struct gpu_state *gpu_state, struct gpu_view *view);

/* The lobby's side of the queue. A stalled worker's clients are turned away. */
void gpu_state_admit(struct gpu_state *gpu_state, struct client *client);
void gpu_state_turn_away(struct gpu_state *gpu_state, double now_s);

enum refreshment { READING_AWAITED, READING_FRESH, READING_FAILED };

/* Has the monitor read the GPU, unless it has since `asked_s`, and waits a moment for that. */
enum refreshment gpu_state_refresh(struct gpu_state *gpu_state, double asked_s);

/* Fails if a lease that has ended may have left the GPU changed. */
bool worklog_check(const struct daemon_context *daemon_context, const struct worklog *work,
                   struct error *error);

bool view_is_stalled(const struct gpu_view *view, double now_s);

/* Whether a GPU in a site has yet to be capped, or to be found beyond reach. */
bool view_awaits_cap(const struct gpu_view *view, double now_s);

/* A limit as the GPU would have it: within its range, where that is known. */
static inline int view_clamp_w(const struct gpu_view *view, int limit_w)
{
    return max_int(at_most(limit_w, view->cap.top_w), view->cap.least_w);
}

/* Fails with whatever is wrong with a GPU. */
bool view_check(const struct daemon_context *daemon_context, const struct gpu_view *view,
                double now_s, struct error *error);

/* The job that a lease belongs to. Without control groups, only a booking has its Slurm id. */
struct owner view_lease_client(const struct gpu_view *view);
