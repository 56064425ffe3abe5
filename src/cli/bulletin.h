/* The operator's files that may change while `fleet serve` runs. */
#pragma once

#include <sys/stat.h>

#include "site/curtailment.h"
#include "site/site.h"

struct notice {
    const char *path; /* may be NULL */
    struct stat seen;
    struct arena arena;
    struct warnings warnings; /* about the file as it now is */
};

/* Start with the two paths, and whether the load that is in no node has been stated. */
struct bulletin {
    struct notice events, jobs;
    bool knows_other_load;
    struct curtailments curtailments;
    struct job_terms terms;
};

/* Both of these print any warnings. */
bool bulletin_open(struct bulletin *bulletin, struct error *error);

/* Reads whichever has changed. If that fails, what the file last said still holds. */
void bulletin_refresh(struct bulletin *bulletin);

/* Adds those that still apply. */
void bulletin_add_warnings(const struct bulletin *bulletin, struct warnings *warnings);

void bulletin_close(struct bulletin *bulletin);
