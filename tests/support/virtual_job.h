/*
 * A whole job under `run` or `measure`, in one thread and in virtual time: the real ranks, leases
 * and session, joined by links that are queues in memory.
 */
#pragma once

#include "support/swing_audit.h"
#include "support/virtual_session.h"

enum { JOB_GPUS_MAX = SIM_GPUS_MAX, JOB_NODES_MAX = 4, JOB_STEPS_MAX = 8000, ENERGY_CONTROL = -1 };

/* What the job's hosts launch. A scenario may change it from step to step. */
struct work {
    int microbatches;
    double forward_s[JOB_GPUS_MAX], backward_s[JOB_GPUS_MAX]; /* by stage */
    double load[JOB_GPUS_MAX];                                /* by GPU: a factor on its passes */
    double length[JOB_GPUS_MAX];                              /* and one on its sequences */
    double pause_s; /* more work after the optimizer, like a checkpoint */
    double idle_s;  /* for which the hosts launch nothing before the step, in a job that `ends` */
    bool only_first_idles;
    double light_s, light_load; /* unmarked work before the step */
    bool withholds_sizes;
    bool evaluating; /* forward passes only, and unmarked */
};

struct scenario {
    struct sim_setup setup;
    int stages; /* 0 for one on each GPU; with fewer, the 1F1B pipeline has replicas */
    int microbatches, steps;
    double forward_s;   /* of each stage but the last, which is heavier; 0 to follow the profile */
    double optimizer_s; /* of a loop, which is a job of one stage */
    double pass_noise;  /* the relative deviation of each pass's work */
    bool hides_passes;  /* marks only its steps */
    bool waits_in_forward; /* replicas wait for each other inside each forward pass too */
    bool waits_first;      /* or as each begins, as for a broadcast */
    int layers;       /* if set, they wait before each so many parts of every pass, as in FSDP */
    double exposed_s; /* if set, they wait in collectives, and the last of a step takes so long */
    double length_spread; /* the deviation of the logarithm of each microbatch's length */
    enum { NO_SIZES, SIZES_BY_STEP, SIZES_BY_MICROBATCH } sizes; /* when the host gives them */
    bool keeps_pace; /* the host launches a pass only once the one before has ended */
    int nodes;       /* if set, each has a table of arrivals, and they are merged late */
    double merge_period_s;
    int unseen_ranks; /* the last so many are as on another node: `measure` hears nothing of them */
    double slowdown;
    bool ignores_switching; /* plans as if clock changes were instant */
    int fixed_clock;        /* without Wattshed, the GPUs run so many clocks below their top */
    const char *cache_folder, *workload;
    const char *faults[3];
    bool by_region, memory_clock;
    double budget_w; /* 0 for none */
    struct ramp_terms ramp;
    bool ends; /* the hosts stop at the last step, and the swings are judged until all is idle */
    bool dry_run;
    bool killed;   /* the session never hears that the job has ended */
    bool restless; /* polls at every tick, even where nothing can happen */

    void (*shape_work)(int step, struct work *work);
    void (*launch_kernels)(int step, struct op op);     /* in place of a pass given in seconds */
    void (*on_step)(int step, struct sim_world *world); /* as stage 0 finishes the step's passes */

    /* If set, the GPUs are in a site. The limit acts on them with Wattshed or without. */
    struct power_cap (*power_cap)(long step, double now_s);
    bool pausable;
    bool (*is_stopped)(int who, double now_s); /* a rank's polling thread, or ENERGY_CONTROL */
    bool (*is_suspended)(double now_s);        /* every process; the meters wake last */
};

struct job_result {
    struct cost truth[JOB_STEPS_MAX]; /* the simulator's totals, as stage 0 finishes each step */
    bool probed[JOB_STEPS_MAX];
    double switch_s; /* that the last plan allowed for */
    struct history history;
    struct alternative alternatives[ALTERNATIVES];
    long steps;
    bool integrated;
    int locked_gpus;
    long setter_calls, synchronisations;
    struct job_claims claims; /* the first GPU's last */
    double paused_s;          /* for how long all GPUs claimed to be */
    double paused_work_s;     /* and what work they did meanwhile */
    int obstacles;            /* how often the user was told that nothing (more) would be saved */
    struct cost ended;        /* the simulator's totals, some seconds after a job that `ends` */
    double filler_j;          /* which is part of those */
    struct swing_audit swings;
    char said[8 * MESSAGE_SIZE];
};

/* The default scenario: 4 built-in A100s, 8 microbatches, steps of about 1.7 s and 0.5% allowed. */
struct scenario scenario_default(uint64_t seed);

/* GPT-3 on eight measured A100s, with 12 microbatches, for 230 steps. */
struct scenario scenario_gpt3(const struct profile *profile, uint64_t seed);

/* Sixteen replicas of that pipeline, with 96 microbatches. */
struct scenario scenario_gpt3_replicas(const struct profile *profile, uint64_t seed);

/* Data-parallel on 4 built-in A100s, with 2 microbatches and steps of about 0.34 s. */
struct scenario scenario_loop(uint64_t seed);

/* The same job, with the passes of the profile's first stage. */
struct scenario scenario_measured_loop(struct profile *profile, uint64_t seed);

/* Skips the test where the measured data is absent. */
void read_gpt3_profile(struct arena *arena, struct profile *profile);

/* A job run with Wattshed and without, on the same noise. */
struct comparison {
    struct job_result tuned, plain;
};

/* The session that these return has its summary, and lasts until the next job. */
struct virtual_session *job_run(const struct scenario *scenario, struct job_result *result);
/* With a `budget_w` or a `ramp`, this is `run` with those alone. */
struct virtual_session *job_measure(const struct scenario *scenario, struct job_result *result);
void job_run_plain(const struct scenario *scenario, struct job_result *result);
void job_compare(const struct scenario *scenario, struct comparison *comparison);

/* By the simulator's totals, over the steps from `first` up to but not including `end`. */
double true_saving(const struct comparison *comparison, long first, long end);
double true_slowdown(const struct comparison *comparison, long first, long end);

/* The most that any one clock saves within the allowed slowdown, found by trying each. */
double best_fixed_saving(struct scenario scenario);
