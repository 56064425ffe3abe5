#include "control/pace.h"

#include "base/util.h"

double pace_observe(struct pace *pace, struct sighting sighting)
{
    double band = 1 + sighting.tolerance, lost = 0;

    if (!sighting.any_slowed) {
        lost = sighting.pace * band > pace->seen ? 0 : pace->doubt;
        pace->trusted = sighting.pace;
    }
    pace->seen = sighting.pace;
    pace->trusted = lesser(pace->trusted, pace->seen * band);

    bool worsened = pace->seen > pace->trusted * band;
    pace->doubt = worsened ? pace->doubt + pace->seen - pace->trusted : 0;

    /* A straggler that seems to recover only in part may now be waiting for the others. */
    pace->worst = sighting.any_lags ? greater(pace->worst, pace->seen) : 0;
    bool eased = pace->seen * band < pace->worst;

    if (sighting.step >= pace->trial)
        pace->trial = 0;
    pace->wants_trial = !pace->trial && (worsened || eased);
    if (pace->trial || pace->wants_trial)
        pace->worst = 0;
    return lost;
}
