/* The results of controlling a job's energy, from which its reports are made. */
#pragma once

#include "plan/planner.h"
#include "policy/energy/step.h"

/* The ledger has what a job's steps cost, beside its own baseline steps. It starts zeroed. */

struct step_tally {
    struct tally time_s, energy_j;
};

/*
 * The steps of one workload. Where they vary in size, the tallies hold them scaled to the reference
 * size, and the last three then give the means their real size.
 */
struct account {
    struct step_tally baseline; /* on the GPUs as found, whenever they ran */
    struct step_tally probing;  /* before the first plan */
    struct step_tally tuned;    /* all that follow the first plan, baseline steps among them */
    long interrupted; /* planned steps that held a checkpoint or the like, and are in no tally */

    long opening;             /* baseline steps that came before the first plan */
    struct step_tally blocks; /* the mean of each block of planned steps, to show their drift */
    struct step_tally block;  /* the one that is being filled */

    struct step_tally used, weights; /* of the tuned steps: see struct scaling */
    struct step_tally unscaled;      /* the baseline steps, as they were measured */
};

struct ledger {
    struct account current;
    struct account doubtful; /* steps that may turn out to belong to a new workload */
    struct account earlier;  /* the last closed account that had tuned steps */
    double closed_saved_j, closed_margin_j;
};

void step_tally_add(struct step_tally *tally, double time_s, double energy_j);

enum step_kind { BASELINE_STEP, PROBE_STEP, PLANNED_STEP, OTHER_STEP };

/* A step that is not `doubtful` confirms the earlier ones that were. */
void ledger_add(struct ledger *ledger, enum step_kind kind, bool doubtful, const struct step *step);

/* The doubtful steps were the current workload's after all. */
void ledger_settle(struct ledger *ledger);

/* The workload has changed: drops the doubtful steps, and opens a new account. */
void ledger_close(struct ledger *ledger);

/* The account to report: the latest that has tuned steps, else the current one. */
struct account ledger_headline(const struct ledger *ledger);

/* Over all workloads, with probing paid for. NAN if no energy was measured. */
double ledger_saved_j(const struct ledger *ledger);

/* Half the width of its 95% interval. */
double ledger_saved_margin_j(const struct ledger *ledger);

/* These compare an account's tuned steps with its baseline, as shares of the baseline. */
struct estimate account_saving(const struct account *account);
struct estimate account_slowdown(const struct account *account);

/* The steps that waited for a straggler. The ledger has no baseline for them. */
struct straggling {
    long steps;
    double used_j;
    double as_found_j; /* predicted */
};

enum { EXAMPLE_STEPS = 4, EXAMPLE_RANKS = 8 };

/* A step in which ranks were slowed to arrive together. Times as found are predicted. */
struct example_step {
    long index;
    double found_s, time_s;
    int rank_count;
    struct example_rank {
        double found_s, work_s; /* of its forward and backward passes, without waiting */
        double core_mhz;        /* the mean, or NAN */
    } ranks[EXAMPLE_RANKS];
};

struct balance_history {
    long steps;
    struct example_step examples[EXAMPLE_STEPS]; /* the latest, in a ring */
};

/* How power caps affected the job. These steps are not in the ledger. */
struct cap_history {
    struct step_tally steps; /* that a cap held back */
    int least_w;             /* the lowest limit on any GPU; 0 if none was lowered */
    int pauses;
    double paused_s;
};

/* What `--kernels` found when it last timed the kernels, and how regions have done since. */
struct region_history {
    char stop_reason[MESSAGE_SIZE]; /* why regions are not used; or empty */
    int launches;                   /* that were timed, over one of each kind of pass */
    double switch_s;                /* until kernels showed a change; NAN or 0 if they did not */
    double saving, coarse_saving;   /* predicted, with regions and without */
    int changes;                    /* within passes, in a step of one replica */
    long scheduled, mismatched; /* passes with a schedule, and those whose kernels did not match */
};

/* What has been done to the job so far. Each part has one writer. */
struct history {
    /* The tuner's. */
    struct ledger ledger;
    long first_planned_step; /* 0 until there is one */
    int probes, backoffs, recalibrations;
    bool reused_profile;

    struct balance_history balance; /* the balance control's */
    struct straggling straggling;   /* the straggler control's */
    struct region_history regions;  /* the region tuner's */
    struct cap_history cap_history; /* the arbiter counts its steps, and the session the rest */

    /* The arbiter's. It is predicted, for steps whose work changed without warning. */
    double lost_s;
};

enum { ALTERNATIVES = 3 };

/* What another --slowdown is predicted to do, in shares of the baseline. */
struct alternative {
    double allowed; /* 0 for no prediction */
    double saving, slowdown;
};

struct outcome {
    const char *gpu_name; /* empty if no rank reported one */
    int gpus;
    bool simulated;
    bool integrated; /* energy is from power readings, since there is no counter */
    bool by_region;  /* regions were asked for */
    long steps;
    double allowed_slowdown;
    struct history history;
    const char
        *stop_reason; /* why clocks were left alone, from the start or from then on; or NULL */

    const struct pipeline *pipeline; /* of the latest plan; both NULL if there was none */
    const struct plan *plan;
    struct alternative alternatives[ALTERNATIVES];
};
