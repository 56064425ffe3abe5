/* Where the time and the energy of some traces go: by class, by kernel and by rank. */
#pragma once

#include "analysis/recording.h"
#include "analysis/traces/trace.h"
#include "base/arena.h"

/* A zone is the seconds by which its clocks are ahead of UTC. */
struct power_source {
    const struct recording *recording;
    double zone_s;         /* of a log in local time; NAN unless the user says */
    double local_zone_s;   /* this machine's, when the traces were taken */
    double first_kernel_s; /* after the log's first reading; NAN unless the user says */

    struct names job_order; /* the log's GPUs as the job saw them, if a run folder lists them */
    const int *chosen;      /* by the user: one of the log's GPUs for each rank */
    int chosen_count;
};

/* How the traces' times were matched with the power log's. */
struct alignment {
    enum { NO_POWER_LOG, BY_OPTION, BY_DATES, BY_GUESSED_ZONE, BY_STARTS } method;
    double shift_s;        /* from the traces' clock to the log's */
    double first_kernel_s; /* after the log's first reading */
    bool simulated;
    bool total_only; /* the traces' GPUs are known as a set, but not which rank had which */
};

struct consumption {
    double time_s, energy_j;
};

struct kernel_account {
    const char *name;
    enum time_class class;
    double sensitivity;        /* to the core clock; NAN where the class comes from the name */
    struct kernel_total total; /* in full, even where other kernels overlapped it */
    struct consumption own;    /* its share of its class's time and energy */
};

/* One GPU of one trace. */
struct rank_account {
    const struct trace *trace;
    int gpu;       /* in the trace's list */
    char name[96]; /* "rank 3", or else from the file's name */
    double kernels;
    struct consumption spent[TIME_CLASSES];
    double waited_s; /* in communication, for later ranks */
    double caused_s; /* what other ranks waited for this one, added up */

    const struct track *track; /* its GPU in the power log, or NULL */
    const char *track_name;
    struct metered metered;
};

enum { SLICES = 220 };

/* One of SLICES equal intervals, added up over the ranks. Each trace counts from its own start. */
struct slice {
    double time_s[TIME_CLASSES];
    struct metered metered;
};

/* Times are added up over the ranks, except where a comment says otherwise. */
struct breakdown {
    bool summary; /* the traces have only totals, so overlap, copies and idle time are unknown */
    double kernels;
    double busy_s; /* with any of a file's kernels running, added up over the files */
    double span_s; /* of the longest trace */
    struct consumption spent[TIME_CLASSES];

    double high_mhz, low_mhz; /* NAN unless there are traces at two clocks */
    double guessed_s;         /* of compute and memory time, classed only by name */

    int kernel_count, rank_count;
    struct kernel_account *by_kernel;     /* by their own time, most first */
    struct rank_account *ranks;           /* in the order of their numbers, else as given */
    const struct rank_account *straggler; /* the rank that others wait for, or NULL */
    struct slice *slices;

    struct alignment alignment;
    struct metered metered;
};

/*
 * Explains the traces at the highest clock; those at the lowest serve to class the kernels. `power`
 * may be NULL. The result points into the traces, the recording and the arena.
 */
bool breakdown_make(const struct trace *traces, int count, const struct power_source *power,
                    struct arena *arena, struct breakdown *breakdown, struct warnings *warnings,
                    struct error *error);

struct consumption consumption_total(const struct consumption spent[static TIME_CLASSES]);

/* A part of breakdown_make, which sets the alignment, and each rank's track. */
bool alignment_find(struct breakdown *breakdown, const struct power_source *power,
                    struct warnings *warnings, struct error *error);

/* Once energy has been added up: refuses a log that covers nothing, and warns of a sparse one. */
bool alignment_check(const struct breakdown *breakdown, struct warnings *warnings,
                     struct error *error);
