#include "site/sizing/fit.h"

#include <math.h>

static void add_copies(struct fit *fit, const struct mix *mix, int trace, double copies,
                       double each_w)
{
    fit->copies[trace] += copies;
    fit->jobs += copies;
    fit->gpus += copies * mix->traces[trace].gpus;
    fit->power_w += copies * each_w;
}

/* The trace that another copy would take the least beyond its proportion; of equals, the lightest.
 */
static int next_trace(const struct fit *fit, const struct mix *mix, const double *job_w)
{
    int next = 0;

    for (int i = 1; i < mix->trace_count; i++) {
        double ahead = (fit->copies[i] + 1) * mix->traces[next].copies -
                       (fit->copies[next] + 1) * mix->traces[i].copies;

        if (ahead < 0 || (ahead == 0 && job_w[i] < job_w[next]))
            next = i;
    }
    return next;
}

/* Adds up to one more mix, job by job. `sum_w` is what all of it would need. */
static void add_part(struct fit *fit, const struct mix *mix, const double *job_w, double sum_w,
                     double budget_w, double most_gpus)
{
    double share = clamp((budget_w - fit->power_w) / sum_w, 0, 1);
    int added = 0;

    for (int i = 0; i < mix->trace_count; i++) {
        int copies = (int)(share * mix->traces[i].copies);

        add_copies(fit, mix, i, copies, job_w[i]);
        added += copies;
    }
    for (; added < mix->copies; added++) {
        int next = next_trace(fit, mix, job_w);

        if (fit->power_w + job_w[next] > budget_w || fit->gpus + mix->traces[next].gpus > most_gpus)
            break;
        add_copies(fit, mix, next, 1, job_w[next]);
    }
}

struct fit fit_jobs(const struct mix *mix, struct mix_needs needs, double budget_w,
                    struct arena *arena)
{
    struct fit fit = {.copies = NEW(arena, double, mix->trace_count)};
    double sum_w = 0, gpus = 0;

    if (!fit.copies)
        return fit;
    for (int i = 0; i < mix->trace_count; i++) {
        sum_w += mix->traces[i].copies * needs.job_w[i];
        gpus += (double)mix->traces[i].copies * mix->traces[i].gpus;
        fit.smallest = needs.job_w[i] < needs.job_w[fit.smallest] ? i : fit.smallest;
    }
    if (needs.mix_w == 0)
        needs.mix_w = needs.repeated_w = sum_w;
    budget_w *= 1 + 1e-12; /* rounding must not turn away jobs that fit exactly */

    double mixes = greater(floor(budget_w / needs.repeated_w), budget_w >= needs.mix_w);
    for (int i = 0; i < mix->trace_count; i++)
        add_copies(&fit, mix, i, mixes * mix->traces[i].copies, 0);
    fit.power_w = mixes * (mixes > 1 ? needs.repeated_w : needs.mix_w);

    /* Light jobs that happen to come first must not make the count too high for the mix. */
    add_part(&fit, mix, needs.job_w, sum_w, budget_w,
             gpus * budget_w / (mixes > 0 ? needs.mix_w : sum_w));
    if (fit.jobs == 0 && needs.job_w[fit.smallest] <= budget_w)
        add_copies(&fit, mix, fit.smallest, 1, needs.job_w[fit.smallest]);
    return fit;
}
