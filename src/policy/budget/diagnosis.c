#include "policy/budget/diagnosis.h"

#include <math.h>

#include "base/text.h"
#include "policy/levers.h"

const char *steering_state_name(enum steering_state state)
{
    static const char *const names[] = {
        [STEERING] = "steering", [NOTHING_FITS] = "nothing-fits", [LEVER_DEAD] = "lever-dead"};

    return names[state];
}

static bool may_any_fit(struct setting_stats *setting_stats, struct tolerance tolerance)
{
    for (int i = 0; i < setting_stats->count; i++)
        if (arm_may_fit(&setting_stats->arms[i], tolerance))
            return true;
    return setting_stats->arms[0].mean_w.count < PROOF_TURNS;
}

static int find_pressed(struct arm *arms, const struct menu *menu, int latest,
                        struct tolerance tolerance)
{
    if (arms[latest].throttled && arms[max_int(latest - 1, 0)].throttled &&
        arms[latest].mean_w.count >= PATIENT_TURNS &&
        2 * menu->values[latest] <= menu->values[menu->count - 1])
        return latest;
    return menu->count > 1 && arm_is_tried(arms) && !arm_may_fit(arms, tolerance) ? 0 : -1;
}

static bool draw_the_same(const struct arm *low, const struct arm *high)
{
    return arm_is_proven(low) && arm_is_proven(high) &&
           fabs(high->mean_w.mean - low->mean_w.mean) <= LEAST_AUTHORITY * high->mean_w.mean;
}

void diagnose(struct setting_stats *setting_stats, const struct menu *menu, int latest,
              struct tolerance tolerance, struct diagnosis *diagnosis)
{
    struct arm *arms = setting_stats->arms;
    int low = find_pressed(arms, menu, latest, tolerance), last = menu->count - 1;

    *diagnosis = (struct diagnosis){.fits = may_any_fit(setting_stats, tolerance), .pressed = low};
    if (low >= 0 && draw_the_same(&arms[low], &arms[last])) {
        diagnosis->state = LEVER_DEAD;
        text_format(diagnosis->notice, sizeof diagnosis->notice,
                    "the lever does not move power: the job draws %.0f W at %g and %.0f W at %g",
                    arms[low].mean_w.mean, menu->values[low], arms[last].mean_w.mean,
                    menu->values[last]);
    } else if (!diagnosis->fits) {
        diagnosis->state = NOTHING_FITS;
        text_format(diagnosis->notice, sizeof diagnosis->notice,
                    "no setting fits %g W: at the lowest, %g, %.3g%% of readings exceed it",
                    tolerance.budget_w, menu->values[0],
                    100 * arm_risk(arms, tolerance.budget_w).seen);
    }
}
