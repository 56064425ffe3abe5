#include "kernels/arranger.h"

#include <math.h>

#include "control/offer.h"
#include "kernels/contrast.h"
#include "kernels/lag.h"

enum { INTERRUPTIONS_MAX = 3 };

enum { STRAYING_MAX = 30, ABANDONED_MAX = 3 };

#define LEAST_GAIN 0.001 /* of the baseline's energy */

static struct region_history *history_of(const struct arranger *arranger)
{
    return &arranger->pacer->tuner->history->regions;
}

void arranger_open(struct arranger *arranger, struct pacer *pacer, bool wanted,
                   struct clocks memory)
{
    *arranger = (struct arranger){
        .stage = wanted ? AWAITING_PLAN : RETIRED, .pacer = pacer, .memory = memory};
}

void arranger_close(struct arranger *arranger)
{
    audition_close(&arranger->audition);
    *arranger = (struct arranger){0};
}

static void withdraw_credit(const struct arranger *arranger)
{
    struct tuner *tuner = arranger->pacer->tuner;

    if (arranger->stage == ARRANGED && arranger->profiles_learnt == tuner->profiles_learnt &&
        tuner_has_plan(tuner))
        book_credit(&arranger->book, &tuner->profile, false);
}

void arranger_retire(struct arranger *arranger, const char *reason)
{
    if (arranger->stage == RETIRED)
        return;
    withdraw_credit(arranger);
    arranger->stage = RETIRED;
    TEXT_COPY(history_of(arranger)->obstacle, reason);
}

void arranger_ration(struct arranger *arranger, bool rationed)
{
    arranger->rationed = rationed;
    if (!rationed || arranger->stage != AUDITIONING)
        return;
    arranger->stage = AWAITING_PLAN;
    if (++arranger->interruptions == INTERRUPTIONS_MAX)
        arranger_retire(arranger, "the site's power limit kept cutting their timing short");
}

static bool start_audition(struct arranger *arranger, struct error *error)
{
    struct tuner *tuner = arranger->pacer->tuner;
    struct audition_terms terms = {arranger->memory, tuner->probe_steps, &tuner->legacy.last_order};

    arranger->stage = AUDITIONING;
    arranger->profiles_learnt = tuner->profiles_learnt;
    arranger->book = (struct book){0};
    arranger->has_contrast = false;
    arranger->straying = 0;
    audition_close(&arranger->audition);
    return audition_open(&arranger->audition, tuner->graph, &tuner->profile, terms, error);
}

static bool is_contrast_due(const struct arranger *arranger, long step)
{
    const struct audition *audition = &arranger->audition;

    return !arranger->has_contrast && audition->leg == REST_LEG && audition->ordered &&
           step >= audition->legs[REST_LEG].first_step;
}

static bool prepare_contrast(struct arranger *arranger, struct error *error)
{
    struct tuner *tuner = arranger->pacer->tuner;
    double lag_s = fmax(audition_lag_s(&arranger->audition), tuner->pipeline.switch_s);
    struct book book;

    arranger->has_contrast = true;
    arranger->contrast_lags = (struct lags){lag_s, lag_s};
    return book_open(&book, &arranger->audition, false, error) &&
           contrast_prepare(&arranger->audition, &book, arranger->contrast_lags,
                            &tuner->legacy.last_order, error);
}

static bool open_book(struct arranger *arranger, struct error *error)
{
    struct region_history *history = history_of(arranger);
    struct tuner *tuner = arranger->pacer->tuner;
    const struct book *book = &arranger->book;

    if (!book_open(&arranger->book, &arranger->audition, arranger->memory_switch_s > 0, error) ||
        !contrast_weigh(&arranger->audition, &arranger->book, arranger->contrast_lags, error))
        return false;
    book_credit(book, &tuner->profile, false);
    if (arranger->audition.legs[MEMORY_LEG].steps && !(arranger->memory_switch_s > 0))
        warn(tuner->warnings, "the memory clock could not be locked, so only the core's changes");
    *history = (struct region_history){.switch_s = audition_lag_s(&arranger->audition),
                                       .played = history->played,
                                       .departed = history->departed};
    for (int i = 0; i < book->count; i++)
        history->launches += book->chapters[i].costing.count;
    arranger->books_opened += history->launches > 0;
    tuner->seen_switch_s = fmax(history->switch_s, 0);
    return true;
}

static int count_cues(const struct arranger *arranger, const struct course *course)
{
    const struct graph *graph = arranger->pacer->tuner->graph;
    int cues = 0;

    for (int op = 0; course->directive.id && op < graph->count; op++) {
        const struct score *score =
            book_find(&arranger->book, graph->ops[op], course->directive.core_mhz[op]);
        cues += score ? score->cue_count + 1 : 0;
    }
    return cues;
}

/* Both savings are predicted at the same speed, and with the switch time that was just seen. */
static bool arrange(struct arranger *arranger, struct error *error)
{
    struct region_history *history = history_of(arranger);
    struct tuner *tuner = arranger->pacer->tuner;
    double core_s = tuner->pipeline.switch_s;
    struct lags lags = {core_s, greater(arranger->memory_switch_s, core_s)};

    if (!book_write(&arranger->book, &arranger->audition, lags, &tuner->legacy.last_order, error))
        return false;
    history->coarse_saving = offer_predict(arranger->pacer, tuner->options.slowdown).saving;
    book_credit(&arranger->book, &tuner->profile, true);
    history->saving = offer_predict(arranger->pacer, tuner->options.slowdown).saving;
    if (history->saving < history->coarse_saving + LEAST_GAIN) {
        book_credit(&arranger->book, &tuner->profile, false);
        history->saving = history->coarse_saving;
        arranger_retire(arranger, "they would not beat one clock for each pass");
        return true;
    }
    if (!tuner_replan(tuner, error))
        return false;
    history->changes =
        max_int(count_cues(arranger, &tuner->course), count_cues(arranger, &tuner->trim.course));
    arranger->stage = ARRANGED;
    return true;
}

static bool conclude_audition(struct arranger *arranger, struct error *error)
{
    const struct region_history *history = history_of(arranger);
    struct tuner *tuner = arranger->pacer->tuner;

    if (!open_book(arranger, error))
        return false;
    if (history->launches == 0)
        arranger_retire(arranger, "no pass was seen to repeat its kernels on the marked stream");
    else if (isnan(history->switch_s) && isnan(tuner->options.switch_s))
        arranger_retire(arranger, "no clock change was seen to act within a pass");
    return tuner_replan(tuner, error) && (arranger->stage == RETIRED || arrange(arranger, error));
}

/* The job has other kernels now, though they take too nearly as long for the tuner to notice. */
static bool abandon_scores(struct arranger *arranger, struct error *error)
{
    withdraw_credit(arranger);
    arranger->stage = AWAITING_PLAN;
    if (++arranger->books_abandoned == ABANDONED_MAX)
        arranger_retire(arranger, "the job's kernels keep changing");
    return tuner_replan(arranger->pacer->tuner, error);
}

static bool advance(struct arranger *arranger, long step, struct error *error)
{
    const struct tuner *tuner = arranger->pacer->tuner;

    if (arranger->stage == AUDITIONING && is_contrast_due(arranger, step))
        return prepare_contrast(arranger, error);
    if (arranger->stage == AUDITIONING && audition_is_over(&arranger->audition, step))
        arranger->stage = AUDITIONED;
    if (arranger->stage == RETIRED || arranger->stage == AUDITIONING || tuner->phase != PLANNED)
        return true;
    if (arranger->profiles_learnt != tuner->profiles_learnt)
        arranger->stage = AWAITING_PLAN;
    if (arranger->stage == ARRANGED && arranger->straying >= STRAYING_MAX)
        return abandon_scores(arranger, error);
    if (arranger->stage == AWAITING_PLAN)
        return arranger->rationed || start_audition(arranger, error);
    return arranger->stage == ARRANGED || conclude_audition(arranger, error);
}

/* An audition is paid for as probes are. */
static bool claim_step(struct arranger *arranger, const struct step *steps)
{
    const struct pacer *pacer = arranger->pacer;
    bool claimed = false;

    for (int i = 0; i < pacer->fold.replicas; i++)
        claimed |= audition_find_leg(&arranger->audition, steps[i].order) >= 0;
    if (claimed) {
        audition_take_step(&arranger->audition, steps);
        step_tally_add(&pacer->tuner->history->ledger.current.probing, steps->ranks->time_s,
                       replicas_energy_j(steps, pacer->fold.replicas));
    }
    return claimed;
}

bool arranger_observe(struct arranger *arranger, const struct step *steps, struct recital recital,
                      struct error *error)
{
    if (!claim_step(arranger, steps)) {
        history_of(arranger)->played += recital.played;
        history_of(arranger)->departed += recital.departed;
        if (recital.played)
            arranger->straying =
                max_int(arranger->straying + (2 * recital.departed > recital.played ? 1 : -1), 0);
        if (!pacer_observe(arranger->pacer, steps, error))
            return false;
    }
    arranger->memory_switch_s = recital.memory_switch_s;
    return advance(arranger, steps->index, error);
}

struct arrangement arranger_direct(struct arranger *arranger, long step)
{
    struct arrangement arrangement = {0};

    if (arranger->stage == AUDITIONING)
        arrangement.leg = audition_direct(&arranger->audition, step, &arrangement.timed);
    return arrangement;
}

static const struct part *find_part(const struct audition *audition, int op)
{
    return &audition->parts[part_number(audition->graph->ops[op])];
}

bool arranger_times(const struct arranger *arranger, struct arrangement arrangement, int op)
{
    return arrangement.timed && find_part(&arranger->audition, op)->op == op;
}

/* The tuner's probes have clocks too, but only its plans have handovers. */
const struct score *arranger_find_score(const struct arranger *arranger,
                                        struct arrangement arrangement, struct directive directive,
                                        int op)
{
    const struct audition *audition = &arranger->audition;

    if (arrangement.leg == &audition->legs[SWITCH_LEG] && arranger_times(arranger, arrangement, op))
        return find_part(audition, op)->rise;
    if (arrangement.leg == &audition->legs[CONTRAST_LEG])
        return find_part(audition, op)->contrast;
    if (arranger->stage != ARRANGED || !directive.handover_s)
        return NULL;
    return book_find(&arranger->book, audition->graph->ops[op], directive.core_mhz[op]);
}

const char *arranger_name_order(const struct arranger *arranger, int order)
{
    return audition_find_leg(&arranger->audition, order) >= 0
               ? "probe"
               : pacer_name_order(arranger->pacer, order);
}
