/*
 * Where the threads meet over one GPU. Its worker changes it and its lookout reads it, and each
 * posts here what it knows. Nobody calls the driver or touches a file with the mutex held, so those
 * who only look are never held up by a GPU that hangs.
 */
#pragma once

#include <pthread.h>

#include "daemon/billing.h"
#include "daemon/holder.h"
#include "daemon/tenants.h"
#include "fleet/permit.h"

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

struct station {
    const struct landlord *landlord;
    int bell;   /* an eventfd, which wakes the worker */
    int safe_w; /* its part of the node's safe share */

    pthread_mutex_t mutex; /* over all the rest */
    pthread_cond_t changed;
    struct gpu_view view;
    struct client *queue; /* for the worker, oldest first */
    bool closing;
    bool engaged;         /* the worker has a client or a cap, and so may have to change the GPU */
    bool granted;         /* the permit is from a grant */
    bool reading_wanted;  /* before the lookout's next is due */
    bool booking_changed; /* since the lookout stored it */
};

bool station_open(struct station *station, const struct landlord *landlord, int index, double now_s,
                  struct error *error);

/* Before its threads start, gives it its part of the safe share of a node with so many GPUs. */
void station_share(struct station *station, int gpu_count);

/* Lowers the permit to what was stored, unless a grant has come first. */
void station_resume(struct station *station, int fallback_w);

/* One that is closing takes no more. */
void station_grant(struct station *station, struct permit permit);

/* Keeps a trouble, or with NULL its absence. It is logged only as it begins. */
void station_note(const struct station *station, struct error *kept, const struct error *trouble);

void station_ring(const struct station *station);

/* Ends its grant, and tells its threads to finish. Free it only once they have. */
void station_close(struct station *station);
void station_free(struct station *station);

void station_look(struct station *station, struct gpu_view *view);

/* The lobby's side of the queue. A stalled worker's clients are turned away. */
void station_admit(struct station *station, struct client *client);
void station_turn_away(struct station *station, double now_s);

enum refreshment { READING_AWAITED, READING_FRESH, READING_FAILED };

/* Has the lookout read the GPU, unless it has since `asked_s`, and waits a moment for that. */
enum refreshment station_refresh(struct station *station, double asked_s);

/* Fails if a lease that has ended may have left the GPU changed. */
bool worklog_check(const struct landlord *landlord, const struct worklog *work,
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
bool view_check(const struct landlord *landlord, const struct gpu_view *view, double now_s,
                struct error *error);

/* The job that a lease belongs to. Without control groups, only a booking has its Slurm id. */
struct owner view_lessee(const struct gpu_view *view);
