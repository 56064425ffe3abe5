#include "policy/budget/lever_sweep.h"

#include <math.h>

enum { LEVELS_MAX = 512 };

#define PEAK_SHARE 0.95

static void start_round(struct lever_sweep *sweep)
{
    sweep->round++;
    sweep->at = 0;
    SHUFFLE(&sweep->random, sweep->order, sweep->trial_count);
}

void lever_sweep_open(struct lever_sweep *sweep, const struct sweep_request *request,
                      struct batch_shape shape, struct setting_range range)
{
    *sweep = (struct lever_sweep){.window_s = request->window_s,
                                  .rounds = request->rounds,
                                  .random = random_stream(request->seed, 2)};
    for (enum lever_kind lever = 0; lever < LEVERS; lever++) {
        struct choices choices = lever_table[lever].list(shape, range);
        if (!request->wanted[lever] || choices.count < 2)
            continue;
        sweep->levers[lever].choices = choices;
        for (int i = 0; i < choices.count; i++)
            sweep->order[sweep->trial_count++] = (struct lever_trial){lever, i};
    }
    start_round(sweep);
}

bool lever_sweep_next(const struct lever_sweep *sweep, enum lever_kind *lever, double *setting)
{
    struct lever_trial trial = sweep->order[sweep->at];

    *lever = trial.lever;
    *setting = sweep->levers[trial.lever].choices.values[trial.setting];
    return sweep->trial_count && sweep->round <= sweep->rounds;
}

static double find_peak_w(const struct turn *turn, double window_s)
{
    float levels_w[LEVELS_MAX];
    double sorted_w[LEVELS_MAX];
    int count = turn_levels(turn, window_s, levels_w, LEVELS_MAX);

    for (int i = 0; i < count; i++)
        sorted_w[i] = levels_w[i];
    sort_ascending(sorted_w, count);
    return sorted_w[(int)(PEAK_SHARE * count)];
}

/* The ends are fixed beforehand: choosing the two settings that differ most would count noise. */
static void compare_ends(struct swept_lever *lever, bool more_is_less)
{
    const struct swept_setting *first = lever->settings, *last = first + lever->choices.count - 1;
    const struct swept_setting *high = more_is_less ? first : last;
    const struct swept_setting *low = more_is_less ? last : first;

    for (int metric = 0; metric < SWEEP_METRICS; metric++)
        if (high->latest[metric] > 0)
            tally_add(&lever->drops[metric], 1 - low->latest[metric] / high->latest[metric]);
}

static void take_turn(struct lever_sweep *sweep, const struct turn *turn)
{
    struct lever_trial trial = sweep->order[sweep->at];
    struct swept_lever *lever = &sweep->levers[trial.lever];
    struct swept_setting *setting = &lever->settings[trial.setting];
    int last = lever->choices.count - 1;

    setting->latest[PEAK_W] = find_peak_w(turn, sweep->window_s);
    setting->latest[MEAN_W] = turn_mean_w(turn);
    setting->latest[RATE] = turn->tokens / turn->seconds;
    setting->latest_round = sweep->round;
    for (int metric = 0; metric < SWEEP_METRICS; metric++)
        tally_add(&setting->metrics[metric], setting->latest[metric]);
    if ((trial.setting == 0 || trial.setting == last) &&
        lever->settings[0].latest_round == lever->settings[last].latest_round)
        compare_ends(lever, lever_table[trial.lever].adds_idle_time);
}

void lever_sweep_report(struct lever_sweep *sweep, const struct turn *turn)
{
    if (turn)
        take_turn(sweep, turn);
    if (++sweep->at == sweep->trial_count)
        start_round(sweep);
}

enum authority lever_authority(const struct swept_lever *lever)
{
    double drop = fabs(lever->drops[PEAK_W].mean), margin = tally_margin(&lever->drops[PEAK_W]);

    if (lever->choices.count == 0)
        return NOT_SWEPT;
    if (drop - margin > LEAST_AUTHORITY)
        return AUTHORITY;
    return drop + margin < LEAST_AUTHORITY ? NO_AUTHORITY : UNCLEAR;
}
