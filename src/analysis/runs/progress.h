/* What a measured job has said of itself, summed up from its events in flat memory. */
#pragma once

#include "base/error.h"

enum { LABELS_MAX = 32, LABEL_KEY_SIZE = 64, ROLL_MAX = 1024 };

enum event_kind {
    EVENT_GPU,      /* one that is to be recorded; `text` is its model, if known */
    EVENT_RANK,     /* rank `source` of `number` has started on this node */
    EVENT_SPREAD,   /* a launcher says that the job has other nodes too */
    EVENT_STEP,     /* one of `number` seconds has ended */
    EVENT_TOKENS,   /* process `source` has counted `number` */
    EVENT_LABEL,    /* `key` is `text`, says process `source`, or with 0 the command line */
    EVENT_FORECAST, /* `run` would save the share `number` */
    EVENT_WARNING,  /* `text` */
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

/* Who has been heard from. */
struct roll {
    int count;
    int sources[ROLL_MAX];
};

/* So many steps or tokens, whose work lies between two times. */
struct haul {
    double count, from_s, to_s;
};

/* A zeroed one has had no events. */
struct progress {
    int gpus;
    char gpu[MESSAGE_SIZE];
    int ranks;
    struct roll local_ranks;
    bool spread;

    struct haul steps;
    double tokens;
    struct roll first_counts;
    struct haul steady;

    int label_count;
    struct label labels[LABELS_MAX];
    bool has_forecast;
    double saving;
};

/* Returns false if the event changes nothing, and so need not be kept. */
bool progress_add(struct progress *progress, const struct event *event);

/* A label's value, or "". */
const char *progress_label(const struct progress *progress, const char *key);

/* Whether the job also has ranks whose GPUs were not recorded here. */
static inline bool progress_is_partial(const struct progress *progress)
{
    return progress->spread || progress->local_ranks.count < progress->ranks;
}

/* Whether some of the recorded GPUs have no rank here, and so may be working for others. */
static inline bool progress_has_spare_gpus(const struct progress *progress)
{
    return progress->local_ranks.count > 0 && progress->local_ranks.count < progress->gpus;
}

/* Whether the tokens are known to be the work of the recorded GPUs alone. */
bool progress_owns_tokens(const struct progress *progress);
