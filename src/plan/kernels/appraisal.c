#include "plan/kernels/appraisal.h"

static double find_deadline_s(const struct appraisal *appraisal)
{
    return appraisal->baseline.time_s * (1 + appraisal->slowdown);
}

bool appraise(const struct sequence *sequence, struct pass_marks passes, double slowdown,
              struct arena *arena, struct appraisal *appraisal, struct error *error)
{
    struct region_plan *plans = appraisal->plans;
    struct sequence instant = *sequence;

    *appraisal = (struct appraisal){.sequence = *sequence,
                                    .passes = passes,
                                    .slowdown = slowdown,
                                    .baseline = sequence_cost_at(sequence, TOP_SETTING)};
    instant.switch_s = 0;

    double deadline_s = find_deadline_s(appraisal);
    if (!plan_blocks(sequence, &sequence->count, 1, deadline_s, arena, &plans[ONE_CLOCK], error) ||
        !plan_blocks(sequence, passes.ends, passes.count, deadline_s, arena, &plans[BY_PASS],
                     error) ||
        !plan_regions(sequence, deadline_s, plans[BY_PASS].settings, arena, &plans[BY_REGION],
                      error))
        return false;
    plans[FREE_SWITCHING] = plans[BY_REGION];
    if (sequence->switch_s > 0 && !plan_regions(&instant, deadline_s, plans[BY_REGION].settings,
                                                arena, &plans[FREE_SWITCHING], error))
        return false;
    plans[BY_REGION].lower_bound_j =
        greater(plans[BY_REGION].lower_bound_j, plans[FREE_SWITCHING].lower_bound_j);
    return true;
}

/* From the slowest, since each plan is a hint for the next: so the curve cannot rise by chance. */
bool appraise_switch_times(struct appraisal *appraisal, struct error *error)
{
    SCRATCH(arena);
    static const double times_s[SWITCH_TIMES] = {1e-5, 2e-5, 5e-5, 1e-4, 2e-4, 5e-4,
                                                 1e-3, 2e-3, 5e-3, 1e-2, 2e-2, 5e-2};
    struct sequence sequence = appraisal->sequence;
    struct region_plan plan = appraisal->plans[BY_PASS];

    for (int i = SWITCH_TIMES - 1; i >= 0; i--) {
        sequence.switch_s = appraisal->switch_s[i] = times_s[i];
        if (!plan_regions(&sequence, find_deadline_s(appraisal), plan.settings, &arena, &plan,
                          error))
            return false;
        appraisal->energy_j[i] = plan.cost.energy_j;
    }
    appraisal->charted = SWITCH_TIMES;
    return true;
}
