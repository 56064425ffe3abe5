/* The operator's tables for `fleet serve`. */
#pragma once

#include "site/site.h"

struct site_sources {
    const char *nodes;  /* a table of node,safe_share,other_load,rack,row */
    const char *limits; /* or NULL */
    double budget_w, other_w;
};

/* Free `site->names` even if this fails. */
bool site_read(const struct site_sources *sources, struct arena *arena, struct site *site,
               struct warnings *warnings, struct error *error);

/* A table of job,weight,floor. Free `terms->names` even if this fails. */
bool job_terms_read(const char *path, struct arena *arena, struct job_terms *terms,
                    struct error *error);
