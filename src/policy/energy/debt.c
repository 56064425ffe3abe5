#include "policy/energy/debt.h"

#include "base/util.h"
#include "policy/energy/guard.h"

/* One step, or this long, is borne: a recovery costs two or three times the straggler's lag. */
#define BORNE_S 1.0

/* A planned step repays from the room between the plan's aim and the allowance. */
void debt_settle(struct debt *debt, double lost, bool unslowed, double allowed, double step_s)
{
    double borne = greater(1, BORNE_S / step_s);

    debt->steps += lost;
    if (unslowed)
        debt->steps = greater(debt->steps - allowed, -borne);
    else if (debt->steps > 0)
        debt->steps = greater(debt->steps - (allowed - guard_aim(allowed)) / 2, 0);
    debt->resting = debt->steps > (debt->resting ? 0.5 : 1) * borne;
    debt->paying = debt->steps > (debt->paying ? 1.25 : 1.5) * borne;
}
