/* What a job's steps and tokens cost, from its events and its GPUs' readings. */
#pragma once

#include "analysis/runs/progress.h"
#include "analysis/survey.h"

/* So many steps or tokens, and what all the GPUs used meanwhile. Any of these may be NAN. */
struct stretch {
    double count, time_s, energy_j;
};

struct job_figures {
    const struct progress *progress; /* NULL for a log that is not of a job */
    bool complete;                   /* every GPU has readings throughout */
    struct stretch steps;
    struct stretch whole;  /* all tokens, over the whole run */
    struct stretch steady; /* from the first count to the last */
    double loss, score;    /* NAN if unknown */
};

struct job_figures job_figures_find(const struct progress *progress,
                                    const struct recording *recording, const struct survey *survey,
                                    struct warnings *warnings);

/* Reads the value of the label `loss` or `score`; NAN unless it is a number. */
double label_number(const char *value);

/* The tokens by which a job is judged: its steady part, if it has one. */
static inline struct stretch job_tokens(const struct job_figures *job)
{
    return job->steady.count > 0 ? job->steady : job->whole;
}
