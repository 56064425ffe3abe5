/* A job's events, summed in constant memory, and the energy that its steps and tokens used. */
#pragma once

#include "analysis/power_stats.h"
#include "base/error.h"

enum { LABELS_MAX = 32, LABEL_KEY_SIZE = 64, SOURCES_MAX = 1024 };

enum event_kind {
    EVENT_GPU,         /* one that is to be recorded; `text` is its model, if known */
    EVENT_RANK,        /* rank `source` of `number` has started on this node */
    EVENT_OTHER_NODES, /* a launcher says that the job has other nodes too */
    EVENT_STEP,        /* one of `number` seconds has ended */
    EVENT_TOKENS,      /* process `source` has counted `number` */
    EVENT_LABEL,       /* `key` is `text`, from process `source`; 0 is the command line */
    EVENT_FORECAST,    /* `run` would save the share `number` */
    EVENT_WARNING,     /* `text` */
    EVENT_KINDS
};

struct event {
    enum event_kind kind;
    double time_s; /* since 1970 */
    int source;
    double number;
    const char *key, *text; /* printable; NULL where the kind has none */
};

struct label {
    char key[LABEL_KEY_SIZE], value[MESSAGE_SIZE];
    bool fixed; /* by the command line */
};

/* A set of ranks or processes. */
struct source_set {
    int count;
    int sources[SOURCES_MAX];
};

/* A count of steps or tokens, whose work lies between two times. */
struct count_span {
    double count, from_s, to_s;
};

/* The sum of a job's events. It starts zeroed. */
struct event_totals {
    int gpus;
    char gpu[MESSAGE_SIZE];
    int ranks;
    struct source_set local_ranks;
    bool spread;

    struct count_span steps;
    double tokens;
    struct source_set first_counts;
    struct count_span steady;

    int label_count;
    struct label labels[LABELS_MAX];
    bool has_forecast;
    double saving;
};

/* Returns false if the event changes nothing, and so need not be kept. */
bool event_totals_add(struct event_totals *totals, const struct event *event);

/* A label's value, or "". */
const char *job_label(const struct event_totals *totals, const char *key);

/* Whether the job also has ranks whose GPUs were not recorded here. */
static inline bool job_is_partial(const struct event_totals *totals)
{
    return totals->spread || totals->local_ranks.count < totals->ranks;
}

/* Whether some of the recorded GPUs have no rank here, and so may be working for others. */
static inline bool job_has_spare_gpus(const struct event_totals *totals)
{
    return totals->local_ranks.count > 0 && totals->local_ranks.count < totals->gpus;
}

/* Whether the tokens are known to be the work of the recorded GPUs alone. */
bool job_owns_tokens(const struct event_totals *totals);

/* A count of steps or tokens, and what all the GPUs used meanwhile. Any field may be NAN. */
struct work_span {
    double count, time_s, energy_j;
};

struct job_figures {
    const struct event_totals *event_totals; /* NULL for a log that is not of a job */
    bool complete;                           /* every GPU has readings throughout */
    struct work_span steps;
    struct work_span whole;  /* all tokens, over the whole run */
    struct work_span steady; /* from the first count to the last */
    double loss, score;      /* NAN if unknown */
};

struct job_figures job_figures_find(const struct event_totals *totals,
                                    const struct recording *recording,
                                    const struct power_stats *stats, struct warnings *warnings);

/* Reads the value of the label `loss` or `score`; NAN unless it is a number. */
double label_number(const char *value);

/* The tokens to report rates from: those of the steady part, if the job has one. */
static inline struct work_span job_tokens(const struct job_figures *job)
{
    return job->steady.count > 0 ? job->steady : job->whole;
}
