#include "policy/energy/pace.h"

#include "base/util.h"

double pace_observe(struct pace *pace, struct pace_sample sample)
{
    double band = 1 + sample.tolerance, lost = 0;

    if (!sample.any_slowed) {
        lost = sample.pace * band > pace->seen ? 0 : pace->doubt;
        pace->trusted = sample.pace;
    }
    pace->seen = sample.pace;
    pace->trusted = lesser(pace->trusted, pace->seen * band);

    bool worsened = pace->seen > pace->trusted * band;
    pace->doubt = worsened ? pace->doubt + pace->seen - pace->trusted : 0;

    /* A straggler that seems to recover only in part may now be waiting for the others. */
    pace->worst = sample.any_lags ? greater(pace->worst, pace->seen) : 0;
    bool eased = pace->seen * band < pace->worst;

    if (sample.step >= pace->trial)
        pace->trial = 0;
    pace->wants_trial = !pace->trial && (worsened || eased);
    if (pace->trial || pace->wants_trial)
        pace->worst = 0;
    return lost;
}
