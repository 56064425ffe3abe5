#include "policy/kernels/schedule_set.h"

#include "policy/kernels/schedule_builder.h"

bool book_open(struct book *book, struct kernel_profiler *kernel_profiler, bool with_memory,
               struct error *error)
{
    struct arena *arena = &kernel_profiler->arena;
    int count = kernel_profiler->graph->stages * PASS_COUNT;

    *book = (struct book){.chapters = NEW(arena, struct chapter, count)};
    if (!book->chapters)
        return fail_memory(error);
    for (int i = 0; i < count; i++) {
        struct chapter *chapter = &book->chapters[i];

        if (!costing_infer(kernel_profiler, &kernel_profiler->parts[i], with_memory, arena,
                           &chapter->costing, error))
            return false;
        chapter->entries = NEW(arena, struct entry, chapter->costing.curve.count);
    }
    book->count = arena->failed ? 0 : count;
    return !arena->failed || fail_memory(error);
}

/* A rank's working energy in a step at one clock, for each second of its kernels' work. */
static double find_working_w(const struct book *book, const struct kernel_profiler *kernel_profiler,
                             int rank, int core_mhz)
{
    double working_j = 0, active_s = 0;

    for (int i = 0; i < book->count; i++) {
        const struct costing *costing = &book->chapters[i].costing;
        const struct part *part = &kernel_profiler->parts[i];

        if (!costing->count || kernel_profiler->graph->rank[part->op] != rank)
            continue;
        struct point pass =
            curve_at_clock(profile_curve(kernel_profiler->profile, costing->op), core_mhz);
        working_j += part->repeats * greater(pass.energy_j - costing->idle_w * pass.time_s, 0);
        active_s += part->repeats * costing->active_s;
    }
    return working_j / active_s;
}

/* Calibration gives all of a rank's passes one power, which flatters a lower clock for Adam. */
void book_weigh(struct book *book, const struct kernel_profiler *kernel_profiler,
                double least_activity)
{
    for (int i = 0; i < book->count; i++)
        costing_weigh(&book->chapters[i].costing, least_activity);
    for (int i = 0; i < book->count; i++) {
        struct costing *costing = &book->chapters[i].costing;

        for (int at = 0; at < costing->curve.count; at++) {
            struct point *point = &costing->curve.points[at];
            int rank = kernel_profiler->graph->rank[kernel_profiler->parts[i].op];

            point->energy_j =
                costing->idle_w * point->time_s +
                costing->active_s * find_working_w(book, kernel_profiler, rank, point->core_mhz);
        }
    }
}

/* The top clock has no time to give, and so no region schedule. */
static bool write_chapter(struct chapter *chapter, const struct part *part, struct lags lags,
                          int *last_id, struct arena *arena, struct error *error)
{
    SCRATCH(scratch);
    struct sequence sequence;
    struct schedule_builder schedule_builder;
    struct region_schedule region_schedule = {0};

    if (!costing_tabulate(&chapter->costing, &scratch, &sequence, error) ||
        !schedule_builder_prepare(&sequence, lags, &scratch, &schedule_builder, error))
        return false;
    part_sign(part, &region_schedule.signature);
    for (int home = TOP_SETTING + 1; home < chapter->costing.curve.count; home++) {
        struct entry *entry = &chapter->entries[home];

        if (!compose(&schedule_builder, home, &region_schedule, &entry->gain_j, error))
            return false;
        region_schedule.id = ++*last_id;
        entry->region_schedule = entry->gain_j > 0 ? CLONE(arena, &region_schedule, 1) : NULL;
    }
    return !arena->failed || fail_memory(error);
}

bool book_write(struct book *book, struct kernel_profiler *kernel_profiler, struct lags lags,
                int *last_id, struct error *error)
{
    for (int i = 0; i < book->count; i++)
        if (book->chapters[i].costing.count &&
            !write_chapter(&book->chapters[i], &kernel_profiler->parts[i], lags, last_id,
                           &kernel_profiler->arena, error))
            return false;
    return true;
}

void book_credit(const struct book *book, struct profile *profile, bool with_region_schedules)
{
    for (const struct chapter *chapter = book->chapters; chapter < book->chapters + book->count;
         chapter++)
        for (int i = 0; i < chapter->costing.curve.count; i++)
            profile_curve(profile, chapter->costing.op)->points[i].energy_j =
                chapter->costing.curve.points[i].energy_j -
                with_region_schedules * chapter->entries[i].gain_j;
}

const struct region_schedule *book_find(const struct book *book, struct op op, int core_mhz)
{
    const struct chapter *chapter = book->count ? &book->chapters[part_number(op)] : NULL;

    for (int i = 0; chapter && i < chapter->costing.curve.count; i++)
        if (chapter->costing.curve.points[i].core_mhz == core_mhz)
            return chapter->entries[i].region_schedule;
    return NULL;
}
