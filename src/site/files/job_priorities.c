#include "site/files/job_priorities.h"

#include <limits.h>
#include <math.h>

#include "base/json.h"
#include "base/message_fields.h"
#include "site/files/site_file.h"
#include "tables/watched_file.h"

enum { STORED_BYTES_MAX = 200000 }; /* which leaves most of a NATS message for the other terms */

void job_priorities_open(struct job_priorities *jobs, const char *path)
{
    *jobs = (struct job_priorities){path, .own_file = watched_file_id(path)};
}

void job_priorities_close(struct job_priorities *jobs)
{
    names_free(&jobs->in_force.names);
    arena_free(&jobs->arena);
    json_decref(jobs->own);
    json_decref(jobs->rows);
}

static bool read_rows(json_t *rows, struct arena *arena, struct job_terms *terms,
                      struct error *error)
{
    const char *name;
    json_t *row;

    terms->items = NEW(arena, struct job_term, (int)json_object_size(rows));
    if (arena->failed)
        return fail_memory(error);
    json_object_foreach(rows, name, row) {
        struct job_term term = {number_in(json_array_get(row, 0), 0, INFINITY),
                                number_in(json_array_get(row, 1), 0, 1)};

        if (isnan(term.weight + term.floor) || !check_job_terms(term.weight, term.floor, error))
            return refuse(error, "its jobs' weights and floors are damaged");

        int at = names_add(&terms->names, name);
        if (at < 0)
            return fail_memory(error);
        terms->items[at] = term;
    }
    return true;
}

static bool put_in_force(struct job_priorities *jobs, json_t *rows, long file, struct error *error)
{
    struct arena fresh = {0};
    struct job_terms terms = {0};
    bool ok = read_rows(rows, &fresh, &terms, error);

    names_free(ok ? &jobs->in_force.names : &terms.names);
    arena_free(ok ? &jobs->arena : &fresh);
    if (!ok)
        return false;
    json_decref(jobs->rows);
    jobs->rows = json_incref(rows);
    jobs->in_force = terms;
    jobs->arena = fresh;
    jobs->file = file;
    return jobs->changed = true;
}

/* JSON refuses a name that is not UTF-8, but then no node can report a job of that name either. */
static json_t *json_of_rows(const struct job_terms *terms)
{
    json_t *rows = json_object();

    for (int i = 0; i < terms->names.count; i++)
        json_object_set_new(rows, terms->names.items[i],
                            json_pack("[ff]", terms->items[i].weight, terms->items[i].floor));
    return rows;
}

bool job_priorities_take(struct job_priorities *jobs, char *text, struct error *error)
{
    SCRATCH(scratch);
    struct job_terms terms;
    bool parsed = job_terms_parse(jobs->path, text, &scratch, &terms, error);
    json_auto_t *rows = parsed ? json_of_rows(&terms) : NULL;

    names_free(&terms.names);
    if (!rows)
        return parsed && fail_memory(error);
    if (json_equal(rows, jobs->own))
        return true;
    json_decref(jobs->own);
    jobs->own = json_incref(rows);
    return put_in_force(jobs, rows, jobs->own_file, error);
}

json_t *json_of_job_priorities(const struct job_priorities *jobs)
{
    if (!jobs->rows || json_dumpb(jobs->rows, NULL, 0, JSON_COMPACT) > STORED_BYTES_MAX)
        return NULL;
    return json_pack("{sI sO}", "file", (json_int_t)jobs->file, "rows", jobs->rows);
}

bool job_priorities_inherit(struct job_priorities *jobs, const json_t *stored, bool replace,
                            struct error *error)
{
    json_t *rows = json_object_get(stored, "rows");
    long file = count_in(json_object_get(stored, "file"), LONG_MAX);

    if (!rows || replace || (jobs->own && (file == jobs->own_file || json_equal(rows, jobs->own))))
        return put_in_force(jobs, jobs->own, jobs->own_file, error);
    return put_in_force(jobs, rows, file, error);
}

bool job_priorities_differ(const struct job_priorities *jobs)
{
    return json_object_size(jobs->rows) + json_object_size(jobs->own) > 0 &&
           !json_equal(jobs->rows, jobs->own);
}
