#include "session/budget/laps.h"

#include <math.h>

#define SILENT_LAPS 3

void leg_add(struct leg *sum, struct leg leg)
{
    sum->laps += leg.laps;
    sum->seconds += leg.seconds;
    sum->tokens += leg.tokens;
    sum->energy_j += leg.energy_j;
    sum->energy_s += leg.energy_s;
}

static bool mark(struct laps *laps, enum lap_kind kind, double at_s, struct running_totals now,
                 struct leg *leg)
{
    bool goes_on = kind == laps->kind;
    bool metered = now.gaps == laps->mark.gaps && !isnan(now.used_j - laps->mark.used_j);

    if (kind < laps->kind)
        return false;
    now.tokens = kind == BATCH_LAPS ? laps->tokens : laps->first_tokens;
    *leg = (struct leg){
        .laps = 1,
        .seconds = greater(at_s - laps->ended_s, 0),
        .tokens = now.tokens - laps->mark.tokens,
        .energy_j = metered ? now.used_j - laps->mark.used_j : 0,
        .energy_s = metered ? now.at_s - laps->mark.at_s : 0,
    };
    if (goes_on)
        leg_add(&laps->all, *leg);
    else
        laps->all = (struct leg){0};
    laps->era += !goes_on;
    laps->newest_at_mark = laps->newest;
    laps->kind = kind;
    laps->mark = now;
    laps->ended_s = at_s;
    return goes_on;
}

/* Whether a new process is counting, and the first has long been silent. */
static bool has_restarted(const struct laps *laps, int process, double at_s)
{
    return laps->kind == TOKEN_LAPS && process > laps->newest_at_mark &&
           (at_s - laps->ended_s) * laps->all.laps > SILENT_LAPS * laps->all.seconds;
}

bool laps_hear(struct laps *laps, const struct event *event, double at_s, struct running_totals now,
               struct leg *leg)
{
    if (event->kind == EVENT_STEP)
        return mark(laps, STEP_LAPS, at_s, now, leg);
    if (event->kind != EVENT_TOKENS)
        return false;
    if (has_restarted(laps, event->source, at_s))
        *laps = (struct laps){.era = laps->era};
    laps->newest = max_int(laps->newest, event->source);
    laps->tokens += event->number;
    if (!laps->first_counter)
        laps->first_counter = event->source;
    if (event->source != laps->first_counter)
        return false;
    laps->first_tokens += event->number;
    return mark(laps, TOKEN_LAPS, at_s, now, leg);
}

bool laps_hear_batch(struct laps *laps, struct running_totals now, struct leg *leg)
{
    return mark(laps, BATCH_LAPS, now.at_s, now, leg);
}

const char *laps_unit(const struct laps *laps)
{
    return laps->tokens > 0 ? "tokens" : laps->kind == BATCH_LAPS ? "batches" : "steps";
}

double laps_work(const struct laps *laps, struct leg leg)
{
    if (laps->tokens == 0)
        return leg.laps;
    return laps->kind == BATCH_LAPS ? leg.tokens : leg.tokens * laps->tokens / laps->first_tokens;
}

struct yield laps_yield(const struct laps *laps, struct leg leg)
{
    double per_s = leg.seconds > 0 ? laps_work(laps, leg) / leg.seconds : NAN;
    double power_w = leg.energy_j > 0 ? leg.energy_j / leg.energy_s : NAN;

    return (struct yield){leg.seconds, per_s, per_s / power_w, power_w};
}
