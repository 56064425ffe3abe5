/*
 * Waiting is told from work without any mark, so it does not matter which framework waits or how.
 * Replicas with different amounts of work can only end an operation together if they have waited in
 * it. Its time is then the heaviest replica's, and only that one shows the work.
 */
#include "policy/energy/waits.h"

#include <math.h>
#include <string.h>

#define LEAST_SPREAD 0.02 /* of the replicas' work, for a step to show where they wait */
#define TOGETHER 0.45     /* of that spread */

/* How long before the last replica this one ended an operation, and so may wait in the next. */
static double early_s(const struct step *step, int op, double last_end_s)
{
    return fmin(last_end_s - step->start_s[op] - step->op_s[op], step->op_s[op + 1]);
}

static double find_last_end_s(const struct waits *waits, const struct step *steps, int op)
{
    double last_s = 0;

    for (int i = 0; i < waits->replicas; i++)
        last_s = fmax(last_s, steps[i].start_s[op] + steps[i].op_s[op]);
    return last_s;
}

void waits_align(const struct waits *waits, const struct step *steps, double *time_s)
{
    int count = waits->graph->count;

    for (int i = 0; i < waits->replicas; i++)
        memcpy(&time_s[(long)i * count], steps[i].op_s, (size_t)count * sizeof *time_s);
    for (int op = 0; op + 1 < count; op++) {
        bool in_layers = waits->ops[op].inside && waits->ops[op + 1].inside;

        if (!in_layers && !waits->ops[op].after)
            continue;
        double last_s = find_last_end_s(waits, steps, op);
        for (int i = 0; i < waits->replicas; i++) {
            time_s[i * count + op] += in_layers ? early_s(&steps[i], op, last_s) : 0;
            time_s[i * count + op + 1] -= early_s(&steps[i], op, last_s);
        }
    }
}

/* The relative deviation of the replicas' work in an operation: by its sizes, or else its times. */
static double spread_of(const struct waits *waits, const struct step *steps, int op)
{
    struct tally work = {0};

    for (int i = 0; i < waits->replicas; i++)
        tally_add(&work, waits->by_forward ? steps[i].op_s[op] : steps[i].loads[op].size.tokens);
    return fmax(tally_deviation(&work) / work.mean, 0);
}

/* Something that an operation's work grows with: its size, or else its microbatch's other pass. */
static double amount_of(const struct waits *waits, const struct step *step, int op)
{
    int other =
        waits->graph->ops[op].pass == FORWARD ? min_int(op + 1, waits->graph->count - 1) : op - 1;

    return waits->by_forward ? step->op_s[other] : step->loads[op].size.tokens;
}

/* An operation's time for each unit of work: over all replicas, and on the one that took least. */
struct rates {
    struct tally all;
    double least;
};

/* With a `last_end_s`, the time is taken from when the last replica ended the operation before. */
static struct rates find_rates(const struct waits *waits, const struct step *steps, int op,
                               double last_end_s)
{
    struct rates rates = {.least = INFINITY};

    for (const struct step *step = steps; step < steps + waits->replicas; step++) {
        double time_s = step->op_s[op] - (last_end_s > 0 ? early_s(step, op - 1, last_end_s) : 0);

        tally_add(&rates.all, time_s / amount_of(waits, step, op));
        rates.least = fmin(rates.least, time_s / amount_of(waits, step, op));
    }
    return rates;
}

static double relative_deviation(struct tally tally)
{
    return tally_deviation(&tally) / tally.mean;
}

/*
 * Replicas wait as a pass begins if its time fits its work better when taken from the last one's
 * start. If they also wait inside it, only the heaviest shows that, and so only several steps do.
 */
static void find_wait_before(struct waits *waits, const struct step *steps, int op)
{
    struct op_waits *of_op = &waits->ops[op];
    struct rates own = find_rates(waits, steps, op, 0);
    struct rates from_last = find_rates(waits, steps, op, find_last_end_s(waits, steps, op - 1));
    double pace = find_rates(waits, steps, op - 1, 0).all.mean; /* which follows the clock */
    double misfit = relative_deviation(from_last.all) / relative_deviation(own.all);

    window_add(&of_op->misfits, misfit >= 0 ? misfit : INFINITY);
    window_add(&of_op->own_rates, own.least / pace);
    window_add(&of_op->rates_from_last, from_last.least / pace);
    misfit = of_op->inside
                 ? relative_deviation(window_tally(&of_op->rates_from_last, WINDOW_SIZE)) /
                       relative_deviation(window_tally(&of_op->own_rates, WINDOW_SIZE))
                 : window_median(&of_op->misfits, WINDOW_SIZE);
    of_op[-1].after = !of_op[-1].inside && misfit < TOGETHER;
}

static bool has_amounts(const struct waits *waits, const struct step *steps, int op)
{
    for (int i = 0; i < waits->replicas; i++)
        if (!(amount_of(waits, &steps[i], op) > 0))
            return false;
    return true;
}

void waits_learn(struct waits *waits, const struct step *steps)
{
    double widest = 0;

    for (int op = 0; waits->by_forward && op < waits->graph->count; op++)
        if (waits->graph->ops[op].pass != OPTIMIZER)
            widest = greater(widest, spread_of(waits, steps, op));
    for (int op = 0; op < waits->graph->count; op++) {
        struct op_waits *of_op = &waits->ops[op];
        double spread = waits->by_forward ? widest : spread_of(waits, steps, op);
        struct tally ends_s = {0}, amounts = {0};

        if (spread < LEAST_SPREAD || waits->graph->ops[op].pass == OPTIMIZER ||
            !has_amounts(waits, steps, op))
            continue;
        for (int i = 0; i < waits->replicas; i++) {
            tally_add(&ends_s, steps[i].start_s[op] + steps[i].op_s[op]);
            tally_add(&amounts, amount_of(waits, &steps[i], op));
        }
        double work_s = amounts.mean * find_rates(waits, steps, op, 0).least;
        window_add(&of_op->spreads, fmax(tally_deviation(&ends_s) / (spread * work_s), 0));
        of_op->inside = window_median(&of_op->spreads, WINDOW_SIZE) < TOGETHER;
        if (op > 0 && has_amounts(waits, steps, op - 1))
            find_wait_before(waits, steps, op);
    }
}
