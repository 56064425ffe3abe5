/*
 * A rank's energy in a step is its scale times the curve's power over each operation, plus idle
 * power while it waits. That is linear in the curve and linear in the scales, so the two are fitted
 * by turns. Waiting takes much the same share of every trial, which leaves idle power poorly
 * determined; a weak prior holds it near the typical value unless the trials say otherwise.
 */
#include "plan/power_fit.h"

#include <math.h>

#include "plan/least_squares.h"

enum { ALTERNATIONS = 30 };

/* Deviations: of a step's energy, relative to it; of the others, relative to working power. */
#define ENERGY_DEVIATION 0.005
#define IDLE_DEVIATION 0.05
#define BEND_DEVIATION 0.5

/* One rank in one trial. */
struct sample {
    int rank;
    double working_s[POWER_KNOTS], waiting_s, energy_j;
};

static struct sample take_sample(const struct graph *graph, const struct trial *trial, int rank,
                                 const struct power_fit *fit)
{
    struct sample sample = {rank, {0}, trial->step_s[rank], trial->energy_j[rank]};

    for (int op = graph->first[rank]; op < graph->first[rank + 1]; op++) {
        spread_over_knots(fit->knot_at, fit->knots, trial->core_mhz[op] / fit->top_mhz,
                          trial->op_s[op], sample.working_s);
        sample.waiting_s -= trial->op_s[op];
    }
    sample.waiting_s = greater(sample.waiting_s, 0);
    return sample;
}

static bool fit_curve(const struct sample *samples, int count, struct power_fit *fit)
{
    struct least_squares problem = {.unknowns = fit->knots + 1};
    int idle = fit->knots, top = fit->knots - 1;
    double top_w = fit->knot_w[top], x[UNKNOWNS_MAX];

    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        double row[UNKNOWNS_MAX];
        for (int k = 0; k < fit->knots; k++)
            row[k] = fit->scale[sample->rank] * sample->working_s[k];
        row[idle] = sample->waiting_s;
        least_squares_add(&problem, row, sample->energy_j, ENERGY_DEVIATION * sample->energy_j);
    }
    double typical[UNKNOWNS_MAX] = {0};
    typical[idle] = 1;
    typical[top] = -TYPICAL_IDLE_SHARE;
    least_squares_add(&problem, typical, 0, IDLE_DEVIATION * top_w);
    least_squares_smooth(&problem, fit->knot_at, fit->knots, BEND_DEVIATION * top_w);
    if (!least_squares_solve(&problem, x))
        return false;

    for (int k = 0; k < fit->knots; k++) {
        if (!(x[k] > 0))
            return false;
        fit->knot_w[k] = x[k];
    }
    fit->idle_w = greater(x[idle], 0);
    return true;
}

static bool fit_scales(const struct sample *samples, int count, int ranks, struct power_fit *fit)
{
    double total = 0;

    for (int rank = 0; rank < ranks; rank++) {
        double measured_j = 0, modelled_j = 0;
        for (int i = rank; i < count; i += ranks) {
            measured_j += samples[i].energy_j - fit->idle_w * samples[i].waiting_s;
            for (int k = 0; k < fit->knots; k++)
                modelled_j += fit->knot_w[k] * samples[i].working_s[k];
        }
        if (!(measured_j > 0))
            return false;
        fit->scale[rank] = measured_j / modelled_j;
        total += fit->scale[rank];
    }
    /* Only the products matter, so the scales are held to a mean of one. */
    for (int rank = 0; rank < ranks; rank++)
        fit->scale[rank] *= ranks / total;
    for (int k = 0; k < fit->knots; k++)
        fit->knot_w[k] *= total / ranks;
    return true;
}

bool power_fit(const struct trials *trials, int low_mhz, int top_mhz, struct arena *arena,
               struct power_fit *fit, struct error *error)
{
    SCRATCH(scratch);
    int ranks = trials->graph->ranks, count = trials->count * ranks;
    struct sample *samples = NEW(&scratch, struct sample, count);
    double low = (double)low_mhz / top_mhz;

    *fit = (struct power_fit){.knots = low < 1 ? POWER_KNOTS : 1, .top_mhz = top_mhz};
    fit->scale = NEW(arena, double, ranks);
    if (!samples || !fit->scale)
        return fail_memory(error);
    for (int k = 0; k < fit->knots; k++) {
        fit->knot_at[k] = low + (1 - low) * k / (POWER_KNOTS - 1);
        fit->knot_w[k] = trials->items[0].energy_j[0] / trials->items[0].step_s[0];
    }
    for (int i = 0; i < count; i++) {
        samples[i] = take_sample(trials->graph, &trials->items[i / ranks], i % ranks, fit);
        fit->scale[i % ranks] = 1;
    }
    for (int i = 0; i < ALTERNATIONS; i++)
        if (!fit_curve(samples, count, fit) || !fit_scales(samples, count, ranks, fit))
            return refuse(error, "no positive power fits the steps' energy (is it for one step of "
                                 "each stage, in joules?)");
    return true;
}

double power_fit_at(const struct power_fit *fit, int rank, int core_mhz)
{
    return fit->scale[rank] *
           read_between_knots(fit->knot_at, fit->knots, core_mhz / fit->top_mhz, fit->knot_w);
}
