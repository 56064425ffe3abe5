/* The operator's files that may change while `fleet serve` runs. */
#pragma once

#include <sys/stat.h>

#include "fleet/curtailment.h"
#include "fleet/site.h"

struct notice {
    const char *path; /* may be NULL */
    struct stat seen;
    struct arena arena;
};

/* Start with the two paths, and whether the load that is in no node has been stated. */
struct bulletin {
    struct notice events, jobs;
    bool knows_other_load;
    struct curtailments curtailments;
    struct job_terms terms;
};

/* Reads whichever has changed. After a failure, what that file last said still holds. */
bool bulletin_refresh(struct bulletin *bulletin, struct warnings *warnings, struct error *error);
void bulletin_close(struct bulletin *bulletin);
