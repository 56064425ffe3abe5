#include "site/files/fleet_files.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "site/files/run_curve.h"
#include "site/files/site_file.h"
#include "tables/table.h"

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

struct fleet_reader {
    struct arena *arena;
    struct warnings *warnings;
    struct limit_list limits;
    struct names names;
    struct listing *listings; /* one for each name */
    int capacity;
    bool simulated;
};

static struct listing *list_job(struct fleet_reader *reader, const char *name, int gpus)
{
    int known = reader->names.count, at = names_add(&reader->names, name);

    if (at < known)
        return at < 0 ? NULL : &reader->listings[at];
    reader->listings = arena_grow(reader->arena, reader->listings, known, &reader->capacity,
                                  sizeof *reader->listings);
    name = reader->names.items[at];
    name = CLONE(reader->arena, name, strlen(name) + 1);
    if (reader->arena->failed)
        return NULL;
    reader->listings[at].job = (struct fleet_job){name, gpus, {0}, NAN, NAN, SITE};
    return &reader->listings[at];
}

/* Returns the job, or NULL. */
static struct fleet_job *add_point(struct fleet_reader *reader, const char *name, int gpus,
                                   struct power_point point, struct error *error)
{
    struct listing *listing = list_job(reader, name, gpus);
    struct power_curve *curve = listing ? &listing->job.curve : NULL;

    if (curve)
        curve->points = arena_grow(reader->arena, curve->points, curve->count, &listing->capacity,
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

static bool set_once(double *term, double value)
{
    if (isnan(*term))
        *term = value;
    return isnan(value) || *term == value;
}

static bool take_rack(struct fleet_reader *reader, const struct table *table, int row,
                      struct fleet_job *job, struct error *error)
{
    const char *rack = table_text(table, row, RACK), *row_name = table_text(table, row, ROW);
    int limit;

    if (!*rack && !*row_name)
        return true;
    if (!reader->limits.path) {
        warn(reader->warnings, "%s names racks or rows, which have no limits (set --limits)",
             table->path);
        return true;
    }
    if (!limits_place(&reader->limits, rack, row_name, &limit, error))
        return false;
    if (job->limit != SITE && job->limit != limit)
        return refuse(error, "\"%.60s\" is in \"%.60s\" already (name one limit that holds it all)",
                      job->name, reader->limits.items[job->limit].name);
    job->limit = limit;
    return true;
}

static bool take_terms(struct fleet_reader *reader, const struct table *table, int row,
                       struct fleet_job *job, struct error *error)
{
    double weight = table_value(table, row, WEIGHT), floor = table_value(table, row, FLOOR);

    if (!check_job_terms(weight, floor, error))
        return false;
    if (!set_once(&job->weight, weight))
        return refuse(error, "\"%.60s\" has the weight %g here and %g before (keep one)", job->name,
                      weight, job->weight);
    if (!set_once(&job->floor, floor))
        return refuse(error, "\"%.60s\" has the floor %g%% here and %g%% before (keep one)",
                      job->name, 100 * floor, 100 * job->floor);
    return take_rack(reader, table, row, job, error);
}

static bool read_curves(struct fleet_reader *reader, const char *path, struct error *error)
{
    SCRATCH(scratch);
    struct table table;

    if (!table_read(path, columns, COUNT_OF(columns), &scratch, &table, error))
        return false;
    for (int row = 0; row < table.rows; row++) {
        struct power_point point = {table_value(&table, row, POWER),
                                    table_value(&table, row, THROUGHPUT)};
        const char *name = table_text(&table, row, JOB);

        if (name_is_total(name))
            return table_refuse(&table, row, error, "\"%.60s\" is not a job (remove the row)",
                                name);
        struct fleet_job *job = add_point(reader, name, table_int(&table, row, GPUS), point, error);
        if (!job || !take_terms(reader, &table, row, job, error))
            return table_prefix_error(&table, row, error);
    }
    return true;
}

static bool read_folder(struct fleet_reader *reader, const char *folder, struct error *error)
{
    SCRATCH(scratch);
    struct run_curve run;

    if (!run_curve_read(folder, &scratch, &run, reader->warnings, error))
        return false;
    reader->simulated |= run.simulated;
    for (int i = 0; i < run.curve.count; i++)
        if (!add_point(reader, run.name, run.gpus, run.curve.points[i], error))
            return fail_at(error, "%s", folder);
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

static bool read_terms(struct fleet_reader *reader, const char *path, struct error *error)
{
    SCRATCH(scratch);
    struct table table;

    if (!table_read(path, columns, GPUS, &scratch, &table, error))
        return false;
    if (!states_terms(&table))
        return refuse(error, "%s: no job has a weight, floor, rack or row (check the header)",
                      path);
    for (int row = 0; row < table.rows; row++) {
        int known = reader->names.count;
        int at = names_add(&reader->names, table_text(&table, row, JOB));

        if (at < 0)
            return fail_memory(error);
        if (at == known)
            return table_refuse(&table, row, error,
                                "\"%.60s\" has no curve (name a job such as \"%.60s\")",
                                reader->names.items[at], reader->names.items[0]);
        if (!take_terms(reader, &table, row, &reader->listings[at].job, error))
            return table_prefix_error(&table, row, error);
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

static bool finish_jobs(const struct fleet_reader *reader, double floor, struct fleet *fleet,
                        struct error *error)
{
    const char *fixed = NULL;
    int fixed_count = 0;

    fleet->job_count = reader->names.count;
    fleet->jobs = NEW(reader->arena, struct fleet_job, fleet->job_count);
    if (!fleet->jobs)
        return fail_memory(error);
    for (int i = 0; i < fleet->job_count; i++) {
        struct fleet_job *job = &fleet->jobs[i];

        *job = reader->listings[i].job;
        set_once(&job->weight, 1);
        set_once(&job->floor, floor);
        if (!finish_curve(job, error))
            return false;
        if (job->curve.count == 1 && fixed_count++ == 0)
            fixed = job->name;
    }
    if (fixed)
        warn(reader->warnings, "\"%.60s\" has only one point, so its power is fixed%s", fixed,
             fixed_count > 1 ? ", and so is that of others" : "");
    return true;
}

static void give_limits(const struct limit_list *limits, struct fleet *fleet,
                        struct warnings *warnings)
{
    int unplaced = 0;

    fleet->limits = limits->sorted;
    fleet->limit_count = limits->names.count;
    for (struct fleet_job *job = fleet->jobs; job < fleet->jobs + fleet->job_count; job++) {
        job->limit = limits->sorted_index[job->limit];
        unplaced += job->limit == SITE;
    }
    if (limits->path && unplaced)
        warn(warnings, "%d of the %d jobs name no rack or row, so only the budget holds them",
             unplaced, fleet->job_count);
}

bool fleet_read(const struct fleet_sources *sources, struct arena *arena, struct fleet *fleet,
                bool *simulated, struct warnings *warnings, struct error *error)
{
    struct fleet_reader reader = {.arena = arena, .warnings = warnings};
    bool ok = limits_read(sources->limits, sources->budget_w, arena, &reader.limits, error);

    for (const char *const *path = sources->curves; ok && *path; path++)
        ok = folder_has(*path, ".") ? read_folder(&reader, *path, error)
                                    : read_curves(&reader, *path, error);
    ok = ok && (!sources->terms || read_terms(&reader, sources->terms, error)) &&
         finish_jobs(&reader, sources->floor, fleet, error) &&
         limits_sort(&reader.limits, arena, error);
    if (ok)
        give_limits(&reader.limits, fleet, warnings);
    *simulated = reader.simulated;
    names_free(&reader.names);
    names_free(&reader.limits.names);
    return ok;
}
