/*
 * A period of a site's past, put together from what its coordinators recorded. Records may be
 * repeated, overlap or come in any order. Times are seconds since 1970.
 */
#pragma once

#include <stdint.h>

#include "site/compliance_log.h"

/* The lost throughput of some jobs. A zeroed list is empty. */
struct job_losses {
    struct arena arena;
    struct names names;
    int capacity;
    struct job_loss {
        int gpus;
        bool assumed; /* its curve */
        char pod[POD_NAME_SIZE];
        struct throughput_loss loss;
    } *items; /* one for each name */
};

/* Adds a job that is new. Returns NULL if memory runs out. */
struct job_loss *job_losses_find(struct job_losses *losses, const char *name);
void job_losses_free(struct job_losses *losses);

/* The grid's limits, past and coming, as a leader knew them at one time. */
struct known_limits {
    double at_s;
    bool is_certain; /* no other coordinator can have been leading */
    struct curtailments limits;
};

/* Initialise only the arena. */
struct limits_history {
    struct arena *arena;
    int count, capacity;
    struct known_limits *items; /* in order of time */
};

bool limits_history_add(struct limits_history *history, struct known_limits known,
                        struct error *error);

/*
 * The events that overlap a period, each in its whole seconds. What a leader knew stands until it
 * or the next one knew otherwise. A limit that became known late fills the time that had none.
 */
bool limits_history_events(const struct limits_history *history, double from_s, double to_s,
                           struct arena *arena, struct curtailments *events, struct error *error);

#define BASELINE_S 3600        /* the most time that a baseline is the mean of */
#define BASELINE_REACH_S 86400 /* how long before its event that may lie */

/* Initialise the first three fields, and zero the rest. */
struct history {
    double from_s, to_s; /* whole. Once it is open, they may only move closer */
    struct curtailments events;

    double first_s; /* that it holds, which is earlier for the sake of baselines */
    double recorded_until_s;
    struct history_second *seconds;
    struct job_losses jobs;
    double jobs_known_s;
    bool simulated;
};

/* Close it even if this fails. */
bool history_open(struct history *history, struct error *error);
void history_close(struct history *history);

/* A sample of one whole second. Of several for a second, the best informed is kept. */
void history_add_sample(struct history *history, const struct site_sample *sample, bool simulated);

/* What one part of a list of jobs adds to the period, as shares of its losses. */
struct loss_shares {
    double all, in_events;
};

/* Claims the time of a part, so that a copy of it adds nothing. Parts are numbered from 0. */
struct loss_shares history_claim_jobs(struct history *history, double from_s, double to_s,
                                      int part);

/* Judges whole seconds of the period against an event, or with NULL against the budget. */
struct compliance history_judge(const struct history *history, const struct curtailment *event,
                                double window_s, double from_s, double to_s);

struct time_span {
    double start_s, end_s;
};

/* The first stretch of unknown time from `from_s` on. If there is none, it is empty. */
struct time_span history_find_gap(const struct history *history, double from_s);

/* The mean load in the latest measured seconds before an event in which the target was the budget.
 */
struct baseline {
    double power_w; /* NAN without such seconds */
    double seconds;
    struct time_span span;
};

struct baseline history_baseline(const struct history *history, const struct curtailment *event);
