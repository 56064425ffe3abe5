/* Results for a terminal. */
#pragma once

#include <stdio.h>

#include "control/outcome.h"
#include "plan/calibrate.h"
#include "report/phrase.h"
#include "report/plan_result.h"

void text_print_plan(FILE *out, const struct plan_result *result);
void text_print_prediction(FILE *out, struct cost cost);
void text_print_fit(FILE *out, const struct trials *trials, const struct profile *profile,
                    const struct fit *fit);

/* Prints nothing for a job whose steps were never measured. */
void text_print_outcome(FILE *out, const struct outcome *outcome);

/* "7339 ± 12 J", to as many digits as mean something, or "unknown". */
struct phrase phrase_of_estimate(struct estimate estimate, const char *unit);
struct phrase phrase_of_share(struct estimate share);

#define NOTABLE_LOSS_S 0.05

/* The power that a plan draws, beside its budget. */
struct phrase phrase_of_budget(const struct plan_result *result);

/* How the plan was learnt, and what the guard did. */
struct phrase phrase_of_history(const struct history *history);
struct sentence sentence_of_regions(const struct region_history *regions);
struct phrase phrase_of_straggling(const struct straggling *straggling);

/* Empty if no site has held the job back. */
struct sentence sentence_of_rationing(const struct rationing *rationing);
