/*
 * The jobs' weights and floors that are in force at a site. No set of them is stricter than
 * another, so the stored ones hold until a coordinator's file changes, unless they came from that
 * file.
 */
#pragma once

#include <jansson.h>

#include "site/site.h"

struct job_priorities {
    const char *path; /* may be NULL */
    long own_file;    /* as watched_file_id gives it */
    json_t *own;      /* NULL until the file has been read */

    struct job_terms in_force;
    struct arena arena;
    json_t *rows; /* the same, as they are stored; NULL if the site has never had any */
    long file;    /* that they came from */
    bool changed; /* since they were last stored */
};

void job_priorities_open(struct job_priorities *jobs, const char *path);
void job_priorities_close(struct job_priorities *jobs);

/* Modifies the text. Changes nothing if that is refused. */
bool job_priorities_take(struct job_priorities *jobs, char *text, struct error *error);

/*
 *   {"file": 81, "rows": {"slurm 42": [3, 0.9]}}
 *
 * A row has a job's weight and floor. NULL if there are none, or too many to store.
 */
json_t *json_of_job_priorities(const struct job_priorities *jobs);

/* `stored` may be NULL. With `replace`, this coordinator's file or its lack of one wins. */
bool job_priorities_inherit(struct job_priorities *jobs, const json_t *stored, bool replace,
                            struct error *error);

/* Whether those in force are not this coordinator's own. */
bool job_priorities_differ(const struct job_priorities *jobs);
