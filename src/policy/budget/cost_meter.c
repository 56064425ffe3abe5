/*
 * Iterations are gathered into blocks of at least a second. Free blocks cost nothing. The first one
 * after held blocks is also a sample of what their work would have taken, and is weighted by that
 * work, so a job that drifts is represented evenly.
 *
 * A few samples may agree by chance, so their spread is taken to be at least that of the held
 * blocks, of which there are many. No sample stands for a rare long iteration, as with a
 * checkpoint. That has lost between none and all of the time for which it was held back.
 */
#include "policy/budget/cost_meter.h"

#include <math.h>

enum { LEAST_SAMPLES = 2 };

#define UNUSUAL_LENGTH 3 /* times the mean */
#define NORMAL_95 1.96

static void weighted_add(struct weighted_tally *tally, double value, double weight)
{
    double gap = value - tally->mean;

    if (weight == 0)
        return;
    tally->weight += weight;
    tally->weight_squares += square(weight);
    tally->mean += gap * weight / tally->weight;
    tally->squares += weight * gap * (value - tally->mean);
}

/* The equally weighted values that would say as much of the mean. */
static struct tally unweighted(struct weighted_tally tally)
{
    double count = tally.weight > 0 ? square(tally.weight) / tally.weight_squares : 0;

    if (round(count) < LEAST_SAMPLES)
        return (struct tally){lround(count), tally.mean, 0};

    double variance = tally.squares / tally.weight * count / (count - 1);
    return (struct tally){lround(count), tally.mean, variance * (round(count) - 1)};
}

static struct tally all_samples(const struct unit_cost *cost)
{
    struct weighted_tally samples = cost->samples;

    if (cost->latest_weight > 0)
        weighted_add(&samples, cost->latest, cost->latest_weight + cost->unsampled_work);
    return unweighted(samples);
}

static void add_block(struct unit_cost *cost, double amount, double work, bool is_free)
{
    if (isnan(amount))
        return;
    if (!is_free) {
        weighted_add(&cost->held, amount / work, work);
        cost->unsampled_work += work;
    } else if (cost->unsampled_work > 0) {
        weighted_add(&cost->samples, cost->latest, cost->latest_weight);
        cost->latest = amount / work;
        cost->latest_weight = cost->unsampled_work;
        cost->unsampled_work = 0;
    }
}

static double mean_power_w(struct work_done work)
{
    return work.energy_j > 0 ? work.energy_j / work.energy_s : NAN;
}

bool cost_meter_add(struct cost_meter *meter, struct work_done iteration, bool is_free,
                    double held_s)
{
    struct work_done *block = is_free ? &meter->free_block : &meter->held_block;
    double usual_s = tally_mean(&meter->iteration_s);

    tally_add(&meter->iteration_s, iteration.seconds);
    if (!is_free)
        meter->free_block = (struct work_done){0};
    if (iteration.seconds > LEAST_BLOCK_S && iteration.seconds > UNUSUAL_LENGTH * usual_s) {
        meter->unknown_s += is_free ? 0 : lesser(held_s, iteration.seconds);
        return false;
    }
    work_done_add(block, iteration);
    if (block->seconds < LEAST_BLOCK_S)
        return false;

    double work = block->tokens > 0 ? block->tokens : block->iterations;
    add_block(&meter->seconds, block->seconds, work, is_free);
    add_block(&meter->joules, block->seconds * mean_power_w(*block), work, is_free);
    if (is_free)
        work_done_add(&meter->free, *block);
    *block = (struct work_done){0};
    return is_free;
}

int cost_meter_samples_missing(const struct cost_meter *meter)
{
    return max_int(LEAST_SAMPLES - (int)all_samples(&meter->seconds).count, 0);
}

/* How much more the held blocks would have taken, had they been free. */
static struct estimate estimate_difference(const struct unit_cost *cost)
{
    struct tally samples = all_samples(cost), held = unweighted(cost->held);

    if (samples.count < LEAST_SAMPLES)
        return (struct estimate){NAN, NAN};

    double held_deviation = tally_deviation(&held) * samples.mean / held.mean;
    double margin =
        fmax(tally_margin(&samples), NORMAL_95 * held_deviation / sqrt((double)samples.count));
    return (struct estimate){cost->held.weight * (samples.mean - held.mean),
                             cost->held.weight * margin};
}

struct estimate cost_meter_speed_change(const struct cost_meter *meter, struct work_done all)
{
    struct estimate more_s = estimate_difference(&meter->seconds);

    return (struct estimate){(more_s.value - meter->unknown_s / 2) / all.seconds,
                             (more_s.margin + meter->unknown_s / 2) / all.seconds};
}

struct estimate cost_meter_efficiency_change(const struct cost_meter *meter, struct work_done all)
{
    struct estimate more_j = estimate_difference(&meter->joules);
    double all_j = all.seconds * mean_power_w(all);

    return (struct estimate){more_j.value / all_j,
                             more_j.margin / all_j + meter->unknown_s / all.seconds};
}
