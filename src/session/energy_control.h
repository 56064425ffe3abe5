/*
 * Saves one job's energy: it shows the arbiter each step that all ranks have reported, and sends
 * the ranks the arbiter's directives as orders.
 */
#pragma once

#include "policy/arbiter.h"
#include "policy/pause_barrier.h"
#include "session/run_folder.h"

/* For messages to a job whose steps are not seen. */
#define STEP_SOURCES \
    "a PyTorch optimizer, torch.distributed.pipelining, Megatron-LM, DeepSpeed or Wattshed's API"

/*
 * A step that leaves the graph is not guarded. Each adds to a count and each other step takes one
 * off, so the schedule counts as changed after three in a row, or if over one in four do.
 */
enum { MISMATCH_WEIGHT = 3, MISMATCHES_MAX = 9 };

/* Once a loop's passes have changed this much, each of its steps is taken as one operation. */
enum { LOOP_CHANGES_MAX = 60 };

struct energy_options {
    double slowdown;
    double switch_s; /* NAN to go by the measured changes */
    bool by_region, memory_clock;
    bool pausable;            /* may be withdrawn at any time */
    const char *cache_folder; /* may be NULL */
};

/* What site_link.c keeps. */
struct site_link {
    bool in_site;
    struct site_order site_order;
    int curve_order; /* the plan whose curve is claimed, or 0 */
    struct pause_barrier pause_barrier;
    struct stop_timer stop_timer;
    double polled_s, renews_s;
};

/* How much of the model has been written to disk, and told to the user. */
struct recorded {
    struct path cache_file;
    int profiles, plans, kernel_tables;
    enum region_stage announced;
};

/* Zero it, and set the first group of fields. */
struct energy_control {
    struct energy_options options;
    struct rank_table *table;
    struct run_folder *folder;
    const char *name; /* the job's in a site */
    void (*say)(const char *text);
    bool under_budget; /* which may hold clocks down, so that no profile is stored */
    bool dry_run;      /* no clock changes, so nothing that is learnt is true */

    const char *no_control_reason; /* if set, why the ranks cannot change clocks */
    bool muted;                    /* while another session may be the one to report on the job */
    struct arbiter arbiter;
    struct history history;
    struct warnings warnings;
    char stop_reason[2 * MESSAGE_SIZE]; /* why clocks are no longer changed; empty while they are */
    char no_regions_reason[MESSAGE_SIZE]; /* why kernels cannot be traced; or empty */
    long steps;
    double relay_delay_s; /* what relaying adds to a message's round trip */
    int loop_changes;     /* grows while a loop's passes keep changing */
    struct site_link site_link;
    bool resuming; /* from a pause, which ranks leave at different times */

    /* All of this belongs to one graph, and starts again when the job's schedule changes. */
    struct arena arena;
    bool has_graph;
    struct graph graph;
    struct gpu_facts gpu;
    struct step *replicas; /* the latest step of each, which points into its parts */
    struct step_parts *parts;
    struct window step_s;
    struct window *gaps_s; /* before each operation of a loop; NULL in a pipeline */
    int mismatches;        /* grows while steps do not follow the graph */
    bool new_ranks;
    struct recorded recorded;
    long next_order;
};

/* Tells the user, unless the control is muted. Unmuting says why it has stopped, if it has. */
void energy_control_say(const struct energy_control *control, const char *text);
void energy_control_unmute(struct energy_control *control);

/* Takes a rank that has said hello. `refusal` is why it could not join the table, or NULL. */
void energy_control_add_rank(struct energy_control *control, struct link *link,
                             const char *refusal);

/* Takes the fewer clocks that a rank's lease allows. */
void energy_control_narrow_clocks(struct energy_control *control, struct job_rank *rank,
                                  const struct gpu_facts *gpu);

void energy_control_take_kernels(struct energy_control *control, const json_t *message);

/* Acts on every step that all ranks have now reported. */
void energy_control_update(struct energy_control *control);

/* Stops changing clocks for good, and says why unless a reason has been given already. */
void energy_control_stop(struct energy_control *control, const char *reason);

/* Stops using regions for good, and warns of why. */
void energy_control_stop_regions(struct energy_control *control, const char *reason);

/* NAN until a step has been seen. */
double usual_step_s(const struct energy_control *control);

/* From a step's end until orders that take it into account reach the ranks. */
double round_trip_s(const struct energy_control *control);

/*
 * The results so far, without predictions for other slowdowns. It is cheap and changes nothing. The
 * outcome points into `control`, and lasts until that is next called.
 */
struct outcome energy_control_outcome(const struct energy_control *control);

/* Call when the job has ended. It adds those predictions, and explains a job that saved nothing. */
struct outcome energy_control_finish(struct energy_control *control);
void energy_control_free(struct energy_control *control);

/* In records.c. Finds the profile that an earlier run stored for the graph, or else gives NULL. */
bool records_find_profile(struct energy_control *control, const struct profile **stored,
                          struct error *error);

/* Writes a step, and any profile or plan that came of it. A failure only gives a warning. */
void records_add_step(struct energy_control *control);

/* In site_link.c. Takes the power cap and the pause that a rank reports. `rank` may be NULL. */
void site_link_receive(struct energy_control *control, struct job_rank *rank,
                       const json_t *message);

/* Starts or ends a pause, and tells the ranks. Returns when it is next due, or INFINITY. */
double site_link_poll(struct energy_control *control, double now_s);
