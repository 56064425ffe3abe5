/* Aligns traces with a power log: matches their times and their GPUs. */
#pragma once

#include "analysis/recording.h"

struct breakdown;

/* A zone is the seconds by which its clocks are ahead of UTC. */
struct power_source {
    const struct recording *recording;
    double zone_s;         /* of a log in local time; NAN unless the user says */
    double local_zone_s;   /* this machine's, when the traces were taken */
    double first_kernel_s; /* after the log's first reading; NAN unless the user says */
};

struct alignment {
    enum { NO_POWER_LOG, AS_TOLD, BY_DATES, BY_GUESSED_ZONE, BY_STARTS } method;
    double shift_s;        /* from the traces' clock to the log's */
    double first_kernel_s; /* after the log's first reading */
    bool simulated;
};

/* Sets the breakdown's alignment, and each rank's track. */
bool alignment_find(struct breakdown *breakdown, const struct power_source *power,
                    struct warnings *warnings, struct error *error);

/* Once energy has been added up: refuses a log that covers nothing, and warns of a sparse one. */
bool alignment_check(const struct breakdown *breakdown, struct warnings *warnings,
                     struct error *error);
