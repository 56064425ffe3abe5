/* What a job's steps cost, compared with its own baseline steps. A zeroed ledger is empty. */
#pragma once

#include <stdbool.h>

#include "base/stats.h"

struct step_tally {
    struct tally time_s, energy_j;
};

/* The steps of one workload. */
struct account {
    struct step_tally baseline; /* on the GPUs as found, whenever they ran */
    struct step_tally probing;  /* before the first plan */
    struct step_tally tuned;    /* all that follow the first plan, baseline steps among them */
    long interrupted; /* planned steps that held a checkpoint or the like, and are in no tally */
};

struct ledger {
    struct account current;
    struct account doubtful; /* steps that may turn out to belong to a new workload */
    struct account earlier;  /* the last closed account that had tuned steps */
    double closed_saved_j;
};

void step_tally_add(struct step_tally *tally, double time_s, double energy_j);

enum step_kind { BASELINE_STEP, PROBE_STEP, PLANNED_STEP, OTHER_STEP };

/* A step that is not `doubtful` confirms the earlier ones that were. */
void ledger_add(struct ledger *ledger, enum step_kind kind, bool doubtful, double time_s,
                double energy_j);

/* The doubtful steps were the current workload's after all. */
void ledger_settle(struct ledger *ledger);

/* The workload has changed: drops the doubtful steps, and opens a new account. */
void ledger_close(struct ledger *ledger);

/* The account to report: the latest that has tuned steps, else the current one. */
struct account ledger_headline(const struct ledger *ledger);

/* Over all workloads, with probing paid for. NAN if no energy was measured. */
double ledger_saved_j(const struct ledger *ledger);

/* These compare an account's tuned steps with its baseline, as shares of the baseline. */
struct estimate account_saving(const struct account *account);
struct estimate account_slowdown(const struct account *account);
