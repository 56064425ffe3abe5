/*
 * Leads one job's ranks: hears their reports, runs the cap control, the region tuner, the straggler
 * control and the tuner on them, and sends orders. It is given links and never opens one, so the
 * same code runs over sockets and in virtual time.
 */
#pragma once

#include "policy/energy/cap_control.h"
#include "policy/kernels/region_tuner.h"
#include "session/pause_barrier.h"
#include "session/run_folder.h"

/* For messages to a job whose steps are not seen. */
#define STEP_SOURCES \
    "a PyTorch optimizer, torch.distributed.pipelining, Megatron-LM or Wattshed's API"

/* Unrest counts steps that leave their graph, across schedules. At this a loop gets one clock. */
enum { UNREST_MAX = 60 };

struct leader_options {
    double slowdown;
    double switch_s; /* NAN to go by the measured changes */
    bool by_region, memory_clock;
    bool pausable;                 /* may be withdrawn at any time */
    char run[RUN_NAME_SIZE];       /* the job's name in a site */
    const char *cache_folder;      /* may be NULL */
    const char *no_control_reason; /* if set, why the ranks cannot change clocks */
    struct run_folder *folder;
    void (*say)(const char *text);
};

/* What site_link.c keeps. */
struct site_link {
    bool in_site;
    struct job_cap cap;
    struct site_order site_order;
    int curve_order; /* the plan whose curve that claims, or 0 */
    struct pause_barrier pause_barrier;
    double polled_s, renews_s;
};

/* Start with `{.options = ...}`. */
struct leader {
    struct leader_options options;
    struct rank_table rank_table;
    struct history history;
    struct warnings warnings;
    int warnings_said;
    char obstacle[2 * MESSAGE_SIZE]; /* said once; empty until there is one */
    long steps;
    double detour_s; /* what relaying adds to a message's way to the leader and back */
    bool untraced;   /* so regions are not tried again */
    int unrest;      /* grows while a loop's passes keep changing */
    struct site_link site_link;
    bool resuming; /* from a pause, which ranks leave at different times */

    /* All of this belongs to one graph, and starts again when the job's schedule changes. */
    struct arena arena;
    bool tuning;
    struct graph graph;
    struct tuner tuner;
    struct straggler_control straggler_control;
    struct region_tuner region_tuner;
    struct cap_control cap_control;
    struct gpu_facts gpu;
    struct path cache_file;
    struct step *replicas; /* the latest step of each, with room for its parts in the next two */
    double *op_s;
    struct rank_step *ranks;
    struct window step_s;
    int strangeness;
    bool new_rank_table;
    int profiles_kept, plans_kept, books_kept;
    enum arranging announced;
    long next_order;
};

/* Takes what a rank has sent. Returns false once its link has ended and can be closed. */
bool leader_hear(struct leader *leader, struct link *link);

/* Acts on every step that all ranks have now reported. */
void leader_think(struct leader *leader);

/* Stops changing clocks for good, and says why unless a reason has been given already. */
void leader_stand_aside(struct leader *leader, const char *reason);

/* Does without regions for good, and warns of why. */
void leader_forgo_regions(struct leader *leader, const char *reason);

/* Call when the job has ended. The outcome points into the leader. */
struct outcome leader_finish(struct leader *leader);
void leader_free(struct leader *leader);
