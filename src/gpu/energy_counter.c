#include "gpu/energy_counter.h"

#define IMPOSSIBLE_W 5000
#define STEP_MEMORY 200 /* steps, over which their period is averaged */
#define EARLY_STEP 0.4  /* of a period, by which a step may seem to come too soon */

void energy_counter_init(struct energy_counter *counter, double period_s, double now_s)
{
    *counter = (struct energy_counter){
        .value_j = NAN,
        .changed_s = now_s,
        .unchanged_s = NAN,
        .latest = sample_empty(NAN),
        .power_valid_s = greater(SENSOR_STALE_S, 2 * period_s),
    };
}

/*
 * A step is seen up to a sample late, but steps are evenly spaced. So one is taken to have come a
 * whole number of periods after the one before, as far as the samples around it allow.
 */
static void time_step(struct energy_counter *counter, double now_s)
{
    double since_s = now_s - counter->changed_s, due_s = now_s;

    if (counter->steps > 0) {
        double steps =
            greater(floor((now_s - counter->stepped_s) / counter->step_s + EARLY_STEP), 1);

        due_s = counter->stepped_s + steps * counter->step_s;
        since_s /= steps;
    }
    counter->stepped_s = fmin(fmax(due_s, counter->latest.at_s), now_s);
    if (counter->has_total) { /* so `changed_s` is of a step, and not of the first sample */
        counter->steps = lesser(counter->steps + 1, STEP_MEMORY);
        counter->step_s += (since_s - counter->step_s) / counter->steps;
    }
}

/*
 * A process can be stopped between noting the time and reading the GPU. So a value is known to have
 * stood still only since the first sample that found it unchanged, and not since it appeared.
 */
static enum counter_state follow_value(struct energy_counter *counter,
                                       const struct gpu_sample *sample)
{
    double rise_j = sample->counter_j - counter->value_j;
    double most_j = IMPOSSIBLE_W * (sample->at_s - counter->changed_s + 1);

    if (sample->lacks_counter) {
        counter->value_j = NAN; /* or a counter that came back would count this time again */
        return COUNTER_ABSENT;
    }
    if (isnan(sample->counter_j))
        return COUNTER_UNREAD;
    if (rise_j == 0) {
        counter->unchanged_s = fmin(counter->unchanged_s, sample->at_s);
        return sample->at_s - counter->unchanged_s >= SENSOR_STALE_S ? COUNTER_STUCK
                                                                     : COUNTER_UNCHANGED;
    }
    time_step(counter, sample->at_s);
    counter->value_j = sample->counter_j;
    counter->changed_s = sample->at_s;
    counter->unchanged_s = NAN;
    if (isnan(rise_j))
        return COUNTER_FIRST;
    return rise_j > 0 && rise_j <= most_j ? COUNTER_ROSE : COUNTER_JUMPED;
}

struct energy_update energy_counter_add(struct energy_counter *counter,
                                        const struct gpu_sample *sample)
{
    const struct gpu_sample *previous = &counter->latest;
    double elapsed_s = sample->at_s - previous->at_s, before_j = counter->value_j;
    bool integrates = sample->lacks_counter || previous->lacks_counter;
    struct energy_update update = {
        .state = follow_value(counter, sample),
        .added_j = NAN,
        .integrated_j = elapsed_s <= counter->power_valid_s ? previous->power_w * elapsed_s : NAN,
    };

    if (integrates)
        update.added_j = update.integrated_j;
    else if (update.state == COUNTER_ROSE)
        update.added_j = sample->counter_j - before_j;
    update.is_gap = update.state == COUNTER_JUMPED || (integrates && isnan(update.added_j));

    if (!isnan(update.added_j)) {
        counter->total_j += update.added_j;
        counter->has_total = true;
    }
    counter->gaps += update.is_gap;
    counter->latest = *sample;
    return update;
}
