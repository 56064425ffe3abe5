#include "policy/kernels/region_tuner.h"

#include <math.h>

#include "policy/energy/offer.h"
#include "policy/kernels/contrast.h"
#include "policy/kernels/lag.h"

enum { INTERRUPTIONS_MAX = 3 };

enum { STRAYING_MAX = 30, ABANDONED_MAX = 3 };

#define LEAST_GAIN 0.001 /* of the baseline's energy */

static struct region_history *history_of(const struct region_tuner *region_tuner)
{
    return &region_tuner->straggler_control->tuner->history->regions;
}

void region_tuner_open(struct region_tuner *region_tuner,
                       struct straggler_control *straggler_control, bool wanted,
                       struct clocks memory)
{
    *region_tuner = (struct region_tuner){.stage = wanted ? AWAITING_PLAN : RETIRED,
                                          .straggler_control = straggler_control,
                                          .memory = memory};
}

void region_tuner_close(struct region_tuner *region_tuner)
{
    kernel_profiler_close(&region_tuner->kernel_profiler);
    *region_tuner = (struct region_tuner){0};
}

static void withdraw_credit(const struct region_tuner *region_tuner)
{
    struct tuner *tuner = region_tuner->straggler_control->tuner;

    if (region_tuner->stage == ARRANGED &&
        region_tuner->profiles_learnt == tuner->profiles_learnt && tuner_has_plan(tuner))
        book_credit(&region_tuner->book, &tuner->profile, false);
}

void region_tuner_retire(struct region_tuner *region_tuner, const char *reason)
{
    if (region_tuner->stage == RETIRED)
        return;
    withdraw_credit(region_tuner);
    region_tuner->stage = RETIRED;
    TEXT_COPY(history_of(region_tuner)->obstacle, reason);
}

void region_tuner_power_cap(struct region_tuner *region_tuner, bool rationed)
{
    region_tuner->rationed = rationed;
    if (!rationed || region_tuner->stage != AUDITIONING)
        return;
    region_tuner->stage = AWAITING_PLAN;
    if (++region_tuner->interruptions == INTERRUPTIONS_MAX)
        region_tuner_retire(region_tuner, "the site's power limit kept cutting their timing short");
}

static bool start_kernel_profiler(struct region_tuner *region_tuner, struct error *error)
{
    struct tuner *tuner = region_tuner->straggler_control->tuner;
    struct kernel_profiler_terms terms = {region_tuner->memory, tuner->probe_steps,
                                          &tuner->legacy.last_order};

    region_tuner->stage = AUDITIONING;
    region_tuner->profiles_learnt = tuner->profiles_learnt;
    region_tuner->book = (struct book){0};
    region_tuner->has_contrast = false;
    region_tuner->straying = 0;
    kernel_profiler_close(&region_tuner->kernel_profiler);
    return kernel_profiler_open(&region_tuner->kernel_profiler, tuner->graph, &tuner->profile,
                                terms, error);
}

static bool is_contrast_due(const struct region_tuner *region_tuner, long step)
{
    const struct kernel_profiler *kernel_profiler = &region_tuner->kernel_profiler;

    return !region_tuner->has_contrast && kernel_profiler->leg == REST_LEG &&
           kernel_profiler->ordered && step >= kernel_profiler->legs[REST_LEG].first_step;
}

static bool prepare_contrast(struct region_tuner *region_tuner, struct error *error)
{
    struct tuner *tuner = region_tuner->straggler_control->tuner;
    double lag_s =
        fmax(kernel_profiler_lag_s(&region_tuner->kernel_profiler), tuner->pipeline.switch_s);
    struct book book;

    region_tuner->has_contrast = true;
    region_tuner->contrast_lags = (struct lags){lag_s, lag_s};
    return book_open(&book, &region_tuner->kernel_profiler, false, error) &&
           contrast_prepare(&region_tuner->kernel_profiler, &book, region_tuner->contrast_lags,
                            &tuner->legacy.last_order, error);
}

static bool open_book(struct region_tuner *region_tuner, struct error *error)
{
    struct region_history *history = history_of(region_tuner);
    struct tuner *tuner = region_tuner->straggler_control->tuner;
    const struct book *book = &region_tuner->book;

    if (!book_open(&region_tuner->book, &region_tuner->kernel_profiler,
                   region_tuner->memory_switch_s > 0, error) ||
        !contrast_weigh(&region_tuner->kernel_profiler, &region_tuner->book,
                        region_tuner->contrast_lags, error))
        return false;
    book_credit(book, &tuner->profile, false);
    if (region_tuner->kernel_profiler.legs[MEMORY_LEG].steps &&
        !(region_tuner->memory_switch_s > 0))
        warn(tuner->warnings, "the memory clock could not be locked, so only the core's changes");
    *history =
        (struct region_history){.switch_s = kernel_profiler_lag_s(&region_tuner->kernel_profiler),
                                .played = history->played,
                                .departed = history->departed};
    for (int i = 0; i < book->count; i++)
        history->launches += book->chapters[i].costing.count;
    region_tuner->books_opened += history->launches > 0;
    tuner->seen_switch_s = fmax(history->switch_s, 0);
    return true;
}

static int count_cues(const struct region_tuner *region_tuner, const struct clock_plan *clock_plan)
{
    const struct graph *graph = region_tuner->straggler_control->tuner->graph;
    int cues = 0;

    for (int op = 0; clock_plan->directive.id && op < graph->count; op++) {
        const struct region_schedule *region_schedule =
            book_find(&region_tuner->book, graph->ops[op], clock_plan->directive.core_mhz[op]);
        cues += region_schedule ? region_schedule->cue_count + 1 : 0;
    }
    return cues;
}

/* Both savings are predicted at the same speed, and with the switch time that was just seen. */
static bool arrange(struct region_tuner *region_tuner, struct error *error)
{
    struct region_history *history = history_of(region_tuner);
    struct tuner *tuner = region_tuner->straggler_control->tuner;
    double core_s = tuner->pipeline.switch_s;
    struct lags lags = {core_s, greater(region_tuner->memory_switch_s, core_s)};

    if (!book_write(&region_tuner->book, &region_tuner->kernel_profiler, lags,
                    &tuner->legacy.last_order, error))
        return false;
    history->coarse_saving =
        offer_predict(region_tuner->straggler_control, tuner->options.slowdown).saving;
    book_credit(&region_tuner->book, &tuner->profile, true);
    history->saving =
        offer_predict(region_tuner->straggler_control, tuner->options.slowdown).saving;
    if (history->saving < history->coarse_saving + LEAST_GAIN) {
        book_credit(&region_tuner->book, &tuner->profile, false);
        history->saving = history->coarse_saving;
        region_tuner_retire(region_tuner, "they would not beat one clock for each pass");
        return true;
    }
    if (!tuner_replan(tuner, error))
        return false;
    history->changes = max_int(count_cues(region_tuner, &tuner->clock_plan),
                               count_cues(region_tuner, &tuner->trim.clock_plan));
    region_tuner->stage = ARRANGED;
    return true;
}

static bool conclude_kernel_profiler(struct region_tuner *region_tuner, struct error *error)
{
    const struct region_history *history = history_of(region_tuner);
    struct tuner *tuner = region_tuner->straggler_control->tuner;

    if (!open_book(region_tuner, error))
        return false;
    if (history->launches == 0)
        region_tuner_retire(region_tuner,
                            "no pass was seen to repeat its kernels on the marked stream");
    else if (isnan(history->switch_s) && isnan(tuner->options.switch_s))
        region_tuner_retire(region_tuner, "no clock change was seen to act within a pass");
    return tuner_replan(tuner, error) &&
           (region_tuner->stage == RETIRED || arrange(region_tuner, error));
}

/* The job has other kernels now, though they take too nearly as long for the tuner to notice. */
static bool abandon_region_schedules(struct region_tuner *region_tuner, struct error *error)
{
    withdraw_credit(region_tuner);
    region_tuner->stage = AWAITING_PLAN;
    if (++region_tuner->books_abandoned == ABANDONED_MAX)
        region_tuner_retire(region_tuner, "the job's kernels keep changing");
    return tuner_replan(region_tuner->straggler_control->tuner, error);
}

static bool advance(struct region_tuner *region_tuner, long step, struct error *error)
{
    const struct tuner *tuner = region_tuner->straggler_control->tuner;

    if (region_tuner->stage == AUDITIONING && is_contrast_due(region_tuner, step))
        return prepare_contrast(region_tuner, error);
    if (region_tuner->stage == AUDITIONING &&
        kernel_profiler_is_over(&region_tuner->kernel_profiler, step))
        region_tuner->stage = AUDITIONED;
    if (region_tuner->stage == RETIRED || region_tuner->stage == AUDITIONING ||
        tuner->phase != PLANNED)
        return true;
    if (region_tuner->profiles_learnt != tuner->profiles_learnt)
        region_tuner->stage = AWAITING_PLAN;
    if (region_tuner->stage == ARRANGED && region_tuner->straying >= STRAYING_MAX)
        return abandon_region_schedules(region_tuner, error);
    if (region_tuner->stage == AWAITING_PLAN)
        return region_tuner->rationed || start_kernel_profiler(region_tuner, error);
    return region_tuner->stage == ARRANGED || conclude_kernel_profiler(region_tuner, error);
}

/* An audition is paid for as probes are. */
static bool claim_step(struct region_tuner *region_tuner, const struct step *steps)
{
    const struct straggler_control *straggler_control = region_tuner->straggler_control;
    bool claimed = false;

    for (int i = 0; i < straggler_control->fold.replicas; i++)
        claimed |= kernel_profiler_find_leg(&region_tuner->kernel_profiler, steps[i].order) >= 0;
    if (claimed) {
        kernel_profiler_take_step(&region_tuner->kernel_profiler, steps);
        step_tally_add(&straggler_control->tuner->history->ledger.current.probing,
                       steps->ranks->time_s,
                       replicas_energy_j(steps, straggler_control->fold.replicas));
    }
    return claimed;
}

bool region_tuner_observe(struct region_tuner *region_tuner, const struct step *steps,
                          struct region_stats region_stats, struct error *error)
{
    if (!claim_step(region_tuner, steps)) {
        history_of(region_tuner)->played += region_stats.played;
        history_of(region_tuner)->departed += region_stats.departed;
        if (region_stats.played)
            region_tuner->straying = max_int(
                region_tuner->straying + (2 * region_stats.departed > region_stats.played ? 1 : -1),
                0);
        if (!straggler_control_observe(region_tuner->straggler_control, steps, error))
            return false;
    }
    region_tuner->memory_switch_s = region_stats.memory_switch_s;
    return advance(region_tuner, steps->index, error);
}

struct arrangement region_tuner_direct(struct region_tuner *region_tuner, long step)
{
    struct arrangement arrangement = {0};

    if (region_tuner->stage == AUDITIONING)
        arrangement.leg =
            kernel_profiler_direct(&region_tuner->kernel_profiler, step, &arrangement.timed);
    return arrangement;
}

static const struct part *find_part(const struct kernel_profiler *kernel_profiler, int op)
{
    return &kernel_profiler->parts[part_number(kernel_profiler->graph->ops[op])];
}

bool region_tuner_times(const struct region_tuner *region_tuner, struct arrangement arrangement,
                        int op)
{
    return arrangement.timed && find_part(&region_tuner->kernel_profiler, op)->op == op;
}

/* The tuner's probes have clocks too, but only its plans have handovers. */
const struct region_schedule *
region_tuner_find_region_schedule(const struct region_tuner *region_tuner,
                                  struct arrangement arrangement, struct directive directive,
                                  int op)
{
    const struct kernel_profiler *kernel_profiler = &region_tuner->kernel_profiler;

    if (arrangement.leg == &kernel_profiler->legs[SWITCH_LEG] &&
        region_tuner_times(region_tuner, arrangement, op))
        return find_part(kernel_profiler, op)->rise;
    if (arrangement.leg == &kernel_profiler->legs[CONTRAST_LEG])
        return find_part(kernel_profiler, op)->contrast;
    if (region_tuner->stage != ARRANGED || !directive.handover_s)
        return NULL;
    return book_find(&region_tuner->book, kernel_profiler->graph->ops[op], directive.core_mhz[op]);
}

const char *region_tuner_name_order(const struct region_tuner *region_tuner, int order)
{
    return kernel_profiler_find_leg(&region_tuner->kernel_profiler, order) >= 0
               ? "probe"
               : straggler_control_name_order(region_tuner->straggler_control, order);
}
