/* Steers the size of the waves in which a live job generates its batches. */
#pragma once

#include "policy/budget/steerer.h"
#include "session/budget/trial_runner.h"

/* A zeroed one leaves batches whole. */
struct waves {
    struct trial_runner *trial_runner; /* NULL unless it is steering */
    struct steerer steerer;
    int trial_setting;
    bool told[LEVER_DEAD + 1]; /* of each state */

    struct allowance update; /* which takes generation for no power at all */
    bool update_breaks;
};

/* Starts on the job's first batch, or warns why it cannot. */
void waves_start(struct waves *waves, struct trial_runner *trial_runner,
                 const struct batch_call *call, struct terms terms, const struct policy *policy);

void waves_hear(struct waves *waves, struct power_sample sample, struct terms terms);

/*
 * Takes a batch that has been added to the trial. It had waves of `size`, or BATCH_FIGURE_MAX if
 * it was whole. Unless `may_judge`, the trial goes on.
 */
void waves_end_batch(struct waves *waves, int size, bool may_judge);

/* For the next batch, in the same terms. */
int waves_size(const struct waves *waves);
