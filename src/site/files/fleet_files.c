#include "site/files/fleet_files.h"

#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/text.h"
#include "site/files/limits_file.h"
#include "site/files/run_curve.h"
#include "tables/header.h"
#include "tables/table.h"

#define LEAST_WEIGHT 1e-9

/* A table of terms has the columns before GPUS. */
enum { JOB, WEIGHT, FLOOR, RACK, ROW, GPUS, POWER, THROUGHPUT };

static const struct column columns[] = {
    COLUMNS_OF_TERMS,
    {.name = "rack", .text = true, .optional = true},
    {.name = "row", .text = true, .optional = true},
    {.name = "gpus", .aliases = " num_gpus gpu_count ", .positive = true},
    {.name = "power", .aliases = " mean_power avg_power ", .dimension = WATTS},
    {.name = "throughput",
     .aliases = " tokens_per_s tokens/s steps_per_s steps/s throughput(tokens/s) "
                "throughput(steps/s) throughput(samples/s) ",
     .dimension = NUMBER},
};

/* A job's terms are NAN, and its limit the site, until something states them. */
struct listing {
    struct fleet_job job;
    int capacity; /* of its curve */
};

struct roster {
    struct arena *arena;
    struct warnings *warnings;
    struct limit_list limits;
    struct names names;
    struct listing *listings; /* one for each name */
    int capacity;
    bool simulated;
};

static struct listing *list_job(struct roster *roster, const char *name, int gpus)
{
    int known = roster->names.count, at = names_add(&roster->names, name);

    if (at < known)
        return at < 0 ? NULL : &roster->listings[at];
    roster->listings = arena_grow(roster->arena, roster->listings, known, &roster->capacity,
                                  sizeof *roster->listings);
    name = roster->names.items[at];
    name = CLONE(roster->arena, name, strlen(name) + 1);
    if (roster->arena->failed)
        return NULL;
    roster->listings[at].job = (struct fleet_job){name, gpus, {0}, NAN, NAN, SITE};
    return &roster->listings[at];
}

/* Returns the job, or NULL. */
static struct fleet_job *add_point(struct roster *roster, const char *name, int gpus,
                                   struct power_point point, struct error *error)
{
    struct listing *listing = list_job(roster, name, gpus);
    struct power_curve *curve = listing ? &listing->job.curve : NULL;

    if (curve)
        curve->points = arena_grow(roster->arena, curve->points, curve->count, &listing->capacity,
                                   sizeof point);
    if (!curve || !curve->points) {
        error_set(error, false, "out of memory");
        return NULL;
    }
    curve->points[curve->count++] = point;
    if (gpus == listing->job.gpus)
        return &listing->job;
    error_set(error, true, "\"%.60s\" has %d GPUs here and %d before (give two jobs two names)",
              listing->job.name, gpus, listing->job.gpus);
    return NULL;
}

static bool state(double *term, double value)
{
    if (isnan(*term))
        *term = value;
    return isnan(value) || *term == value;
}

static bool take_place(struct roster *roster, const struct table *table, int row,
                       struct fleet_job *job, struct error *error)
{
    const char *rack = table_text(table, row, RACK), *row_name = table_text(table, row, ROW);
    int limit;

    if (!*rack && !*row_name)
        return true;
    if (!roster->limits.path) {
        warn(roster->warnings, "%s names racks or rows, which have no limits (set --limits)",
             table->path);
        return true;
    }
    if (!limits_place(&roster->limits, rack, row_name, &limit, error))
        return false;
    if (job->limit != SITE && job->limit != limit)
        return refuse(error, "\"%.60s\" is in \"%.60s\" already (name one limit that holds it all)",
                      job->name, roster->limits.items[job->limit].name);
    job->limit = limit;
    return true;
}

bool check_job_terms(double weight, double floor, struct error *error)
{
    if (floor > 1)
        return refuse(error, "floor %g%% is more than the job's best (write 0%% to 100%%)",
                      100 * floor);
    return !(weight < LEAST_WEIGHT) ||
           refuse(error, "weight %g is too small (write %g or more)", weight, LEAST_WEIGHT);
}

static bool take_terms(struct roster *roster, const struct table *table, int row,
                       struct fleet_job *job, struct error *error)
{
    double weight = table_value(table, row, WEIGHT), floor = table_value(table, row, FLOOR);

    if (!check_job_terms(weight, floor, error))
        return false;
    if (!state(&job->weight, weight))
        return refuse(error, "\"%.60s\" has the weight %g here and %g before (keep one)", job->name,
                      weight, job->weight);
    if (!state(&job->floor, floor))
        return refuse(error, "\"%.60s\" has the floor %g%% here and %g%% before (keep one)",
                      job->name, 100 * floor, 100 * job->floor);
    return take_place(roster, table, row, job, error);
}

static bool read_curves(struct roster *roster, const char *path, struct error *error)
{
    SCRATCH(scratch);
    struct table table;

    if (!table_read(path, columns, COUNT_OF(columns), &scratch, &table, error))
        return false;
    for (int row = 0; row < table.rows; row++) {
        struct power_point point = {table_value(&table, row, POWER),
                                    table_value(&table, row, THROUGHPUT)};
        const char *name = table_text(&table, row, JOB);

        if (name_sums_up(name))
            return table_refuse(&table, row, error, "\"%.60s\" is not a job (remove the row)",
                                name);
        struct fleet_job *job = add_point(roster, name, table_int(&table, row, GPUS), point, error);
        if (!job || !take_terms(roster, &table, row, job, error))
            return table_blame(&table, row, error);
    }
    return true;
}

static bool read_folder(struct roster *roster, const char *folder, struct error *error)
{
    SCRATCH(scratch);
    struct run_curve run;

    if (!run_curve_read(folder, &scratch, &run, roster->warnings, error))
        return false;
    roster->simulated |= run.simulated;
    for (int i = 0; i < run.curve.count; i++)
        if (!add_point(roster, run.name, run.gpus, run.curve.points[i], error)) {
            error_prefix(error, "%s", folder);
            return false;
        }
    return true;
}

static bool states_terms(const struct table *table)
{
    for (int row = 0; row < table->rows; row++)
        if (!isnan(table_value(table, row, WEIGHT)) || !isnan(table_value(table, row, FLOOR)) ||
            *table_text(table, row, RACK) || *table_text(table, row, ROW))
            return true;
    return false;
}

static bool read_terms(struct roster *roster, const char *path, struct error *error)
{
    SCRATCH(scratch);
    struct table table;

    if (!table_read(path, columns, GPUS, &scratch, &table, error))
        return false;
    if (!states_terms(&table))
        return refuse(error, "%s: no job has a weight, floor, rack or row (check the header)",
                      path);
    for (int row = 0; row < table.rows; row++) {
        int known = roster->names.count;
        int at = names_add(&roster->names, table_text(&table, row, JOB));

        if (at < 0)
            return fail_memory(error);
        if (at == known)
            return table_refuse(&table, row, error,
                                "\"%.60s\" has no curve (name a job such as \"%.60s\")",
                                roster->names.items[at], roster->names.items[0]);
        if (!take_terms(roster, &table, row, &roster->listings[at].job, error))
            return table_blame(&table, row, error);
    }
    return true;
}

static int by_power(const void *a, const void *b)
{
    return COMPARE(((const struct power_point *)a)->power_w,
                   ((const struct power_point *)b)->power_w);
}

static bool finish_curve(struct fleet_job *job, struct error *error)
{
    struct power_point *points = job->curve.points;
    int kept = 1;

    qsort(points, (size_t)job->curve.count, sizeof *points, by_power);
    for (int i = 1; i < job->curve.count; i++)
        if (points[i].power_w > points[kept - 1].power_w)
            points[kept++] = points[i];
        else if (points[i].throughput != points[kept - 1].throughput)
            return refuse(error, "\"%.60s\" has two throughputs at %g W (keep one row)", job->name,
                          points[i].power_w);
    job->curve.count = kept;
    return power_curve_best(&job->curve).throughput > 0 ||
           refuse(error, "\"%.60s\" has no throughput at any power", job->name);
}

static bool finish_jobs(const struct roster *roster, double floor, struct fleet *fleet,
                        struct error *error)
{
    const char *fixed = NULL;
    int fixed_count = 0;

    fleet->job_count = roster->names.count;
    fleet->jobs = NEW(roster->arena, struct fleet_job, fleet->job_count);
    if (!fleet->jobs)
        return fail_memory(error);
    for (int i = 0; i < fleet->job_count; i++) {
        struct fleet_job *job = &fleet->jobs[i];

        *job = roster->listings[i].job;
        state(&job->weight, 1);
        state(&job->floor, floor);
        if (!finish_curve(job, error))
            return false;
        if (job->curve.count == 1 && fixed_count++ == 0)
            fixed = job->name;
    }
    if (fixed)
        warn(roster->warnings, "\"%.60s\" has only one point, so its power is fixed%s", fixed,
             fixed_count > 1 ? ", and so is that of others" : "");
    return true;
}

bool fleet_read(const struct fleet_sources *sources, struct arena *arena, struct fleet *fleet,
                bool *simulated, struct warnings *warnings, struct error *error)
{
    struct roster roster = {.arena = arena, .warnings = warnings};
    bool ok = limits_read(sources->limits, sources->budget_w, arena, &roster.limits, error);

    for (const char *const *path = sources->curves; ok && *path; path++)
        ok = folder_has(*path, ".") ? read_folder(&roster, *path, error)
                                    : read_curves(&roster, *path, error);
    ok = ok && (!sources->terms || read_terms(&roster, sources->terms, error)) &&
         finish_jobs(&roster, sources->floor, fleet, error) &&
         limits_finish(&roster.limits, arena, fleet, warnings, error);
    *simulated = roster.simulated;
    names_free(&roster.names);
    names_free(&roster.limits.names);
    return ok;
}
