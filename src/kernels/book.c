#include "kernels/book.h"

#include "kernels/composer.h"

bool book_open(struct book *book, struct audition *audition, bool with_memory, struct error *error)
{
    struct arena *arena = &audition->arena;
    int count = audition->graph->stages * PASS_COUNT;

    *book = (struct book){.chapters = NEW(arena, struct chapter, count)};
    if (!book->chapters)
        return fail_memory(error);
    for (int i = 0; i < count; i++) {
        struct chapter *chapter = &book->chapters[i];

        if (!costing_infer(audition, &audition->parts[i], with_memory, arena, &chapter->costing,
                           error))
            return false;
        chapter->entries = NEW(arena, struct entry, chapter->costing.curve.count);
    }
    book->count = arena->failed ? 0 : count;
    return !arena->failed || fail_memory(error);
}

/* A rank's working energy in a step at one clock, for each second of its kernels' work. */
static double find_working_w(const struct book *book, const struct audition *audition, int rank,
                             int core_mhz)
{
    double working_j = 0, active_s = 0;

    for (int i = 0; i < book->count; i++) {
        const struct costing *costing = &book->chapters[i].costing;
        const struct part *part = &audition->parts[i];

        if (!costing->count || audition->graph->rank[part->op] != rank)
            continue;
        struct point pass = curve_at_clock(profile_curve(audition->profile, costing->op), core_mhz);
        working_j += part->repeats * greater(pass.energy_j - costing->idle_w * pass.time_s, 0);
        active_s += part->repeats * costing->active_s;
    }
    return working_j / active_s;
}

/* Calibration gives all of a rank's passes one power, which flatters a lower clock for Adam. */
void book_weigh(struct book *book, const struct audition *audition, double least_activity)
{
    for (int i = 0; i < book->count; i++)
        costing_weigh(&book->chapters[i].costing, least_activity);
    for (int i = 0; i < book->count; i++) {
        struct costing *costing = &book->chapters[i].costing;

        for (int at = 0; at < costing->curve.count; at++) {
            struct point *point = &costing->curve.points[at];
            int rank = audition->graph->rank[audition->parts[i].op];

            point->energy_j =
                costing->idle_w * point->time_s +
                costing->active_s * find_working_w(book, audition, rank, point->core_mhz);
        }
    }
}

/* The top clock has no time to give, and so no score. */
static bool write_chapter(struct chapter *chapter, const struct part *part, struct lags lags,
                          int *last_id, struct arena *arena, struct error *error)
{
    SCRATCH(scratch);
    struct sequence sequence;
    struct composer composer;
    struct score score = {0};

    if (!costing_tabulate(&chapter->costing, &scratch, &sequence, error) ||
        !composer_prepare(&sequence, lags, &scratch, &composer, error))
        return false;
    part_sign(part, &score.signature);
    for (int home = TOP_SETTING + 1; home < chapter->costing.curve.count; home++) {
        struct entry *entry = &chapter->entries[home];

        if (!compose(&composer, home, &score, &entry->gain_j, error))
            return false;
        score.id = ++*last_id;
        entry->score = entry->gain_j > 0 ? CLONE(arena, &score, 1) : NULL;
    }
    return !arena->failed || fail_memory(error);
}

bool book_write(struct book *book, struct audition *audition, struct lags lags, int *last_id,
                struct error *error)
{
    for (int i = 0; i < book->count; i++)
        if (book->chapters[i].costing.count &&
            !write_chapter(&book->chapters[i], &audition->parts[i], lags, last_id, &audition->arena,
                           error))
            return false;
    return true;
}

void book_credit(const struct book *book, struct profile *profile, bool with_scores)
{
    for (const struct chapter *chapter = book->chapters; chapter < book->chapters + book->count;
         chapter++)
        for (int i = 0; i < chapter->costing.curve.count; i++)
            profile_curve(profile, chapter->costing.op)->points[i].energy_j =
                chapter->costing.curve.points[i].energy_j -
                with_scores * chapter->entries[i].gain_j;
}

const struct score *book_find(const struct book *book, struct op op, int core_mhz)
{
    const struct chapter *chapter = book->count ? &book->chapters[part_number(op)] : NULL;

    for (int i = 0; chapter && i < chapter->costing.curve.count; i++)
        if (chapter->costing.curve.points[i].core_mhz == core_mhz)
            return chapter->entries[i].score;
    return NULL;
}
