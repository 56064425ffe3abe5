/*
 * Choosing a setting replays one of the turns recorded at it. Each episode scales each setting's
 * power within the error of its mean, and moves the budget about, so that a policy overfits neither
 * the recording's noise nor one budget. An episode has 256 turns.
 *
 * The reward is the turn's rate less a price on its violations. That price is the Lagrange
 * multiplier of the allowance on the recording, raised in debt and lowered by savings.
 */
#include "policy/budget/replay.h"

#include <math.h>

#include "policy/budget/setting_stats.h"

enum { EPISODE_TURNS = 256, MIDDLE_LEVEL = BUDGET_LEVELS / 2, LEVELS_MAX = 512 };

#define LEVEL_STEP 0.02    /* of the budget */
#define CHANGE_CHANCE 0.01 /* of the budget, in each turn */
#define ASSUMED_ERROR 0.01 /* with one turn */
#define PRICE_SWING 2      /* in powers of e, either way */
#define LEAST_REWARD (-2.0)

static double budget_at(const struct replay *replay, int level)
{
    return replay->terms.budget_w * (1 + LEVEL_STEP * (level - MIDDLE_LEVEL));
}

static bool list_settings(const struct turn *turns, int count, struct choices *choices,
                          struct error *error)
{
    struct choices seen = {0};

    for (int i = 0; i < count; i++) {
        if (choices_find(&seen, turns[i].setting) >= 0)
            continue;
        if (seen.count == SETTINGS_MAX)
            return refuse(error, "the turns are at over %d settings", SETTINGS_MAX);
        seen.values[seen.count++] = turns[i].setting;
    }
    if (seen.count < 2)
        return refuse(error, "training needs turns at two settings or more (record a sweep)");
    return choices_make(seen.values, seen.count, choices, error);
}

static void fit_setting(struct replayed_setting *setting, double value, const struct turn *turns,
                        int count)
{
    double tokens = 0, seconds = 0;
    struct tally mean_w = {0};

    for (const struct turn *turn = turns; turn < turns + count; turn++) {
        if (turn->setting != value)
            continue;
        setting->turns[setting->count++] = turn;
        tokens += turn->tokens;
        seconds += turn->seconds;
        tally_add(&mean_w, turn_mean_w(turn));
    }
    setting->rate = tokens / seconds;
    setting->uncertainty = setting->count > 1 && mean_w.mean > 0
                               ? tally_deviation(&mean_w) / sqrt(setting->count) / mean_w.mean
                               : ASSUMED_ERROR;
}

static double find_price(const struct replay *replay, double budget_w)
{
    struct setting_estimate estimates[SETTINGS_MAX];
    float levels_w[LEVELS_MAX];

    for (int s = 0; s < replay->choices.count; s++) {
        const struct replayed_setting *setting = &replay->settings[s];
        double over = 0, all = 0;
        for (int t = 0; t < setting->count; t++) {
            int count =
                turn_levels(setting->turns[t], replay->terms.window_s, levels_w, LEVELS_MAX);
            all += count;
            for (int i = 0; i < count; i++)
                over += levels_w[i] > budget_w;
        }
        estimates[s] = (struct setting_estimate){setting->rate, over / all,
                                                 .power_w = replay->choices.values[s]};
    }
    return blend_find(estimates, replay->choices.count, replay->terms.violations).price;
}

bool replay_fit(struct replay *replay, const struct turn *turns, int count, struct terms terms,
                uint64_t seed, struct arena *arena, struct error *error)
{
    const struct turn **sorted = NEW(arena, const struct turn *, count);
    int readings = 0;

    for (int i = 0; i < count; i++)
        readings = max_int(readings, turns[i].readings);
    *replay = (struct replay){
        .terms = terms, .random = random_stream(seed, 1), .power_w = NEW(arena, double, readings)};
    if (!terms_check(terms, error) || !list_settings(turns, count, &replay->choices, error))
        return false;
    if (arena->failed)
        return fail_memory(error);

    for (int s = 0; s < replay->choices.count; s++) {
        struct replayed_setting *setting = &replay->settings[s];
        setting->turns = sorted;
        fit_setting(setting, replay->choices.values[s], turns, count);
        sorted += setting->count;
        replay->top_rate = greater(replay->top_rate, setting->rate);
    }
    for (int level = 0; level < BUDGET_LEVELS; level++)
        replay->prices[level] = find_price(replay, budget_at(replay, level));
    return replay->top_rate > 0 || refuse(error, "no turn made any tokens");
}

/* Half the time it is the budget that was asked for. */
static void draw_budget(struct replay *replay)
{
    int level = random_below(&replay->random, 2 * BUDGET_LEVELS);

    replay->level = level < BUDGET_LEVELS ? level : MIDDLE_LEVEL;
    replay->allowance.terms.budget_w = budget_at(replay, replay->level);
}

static bool step(void *self, int action, double *reward, double inputs[static INPUTS])
{
    struct replay *replay = self;
    struct allowance *allowance = &replay->allowance;
    const struct replayed_setting *setting = &replay->settings[action];
    struct turn turn = *setting->turns[random_below(&replay->random, setting->count)];
    double price = replay->prices[replay->level] *
                   exp(-PRICE_SWING * policy_scale_allowance(allowance, turn.readings));
    double over_before = allowance->over;

    for (int i = 0; i < turn.readings; i++) {
        replay->power_w[i] = setting->factor * turn.power_w[i];
        allowance_judge(allowance, turn.seconds / turn.readings, replay->power_w[i]);
    }
    turn.power_w = replay->power_w;

    double worth =
        turn.tokens / turn.seconds - price * (allowance->over - over_before) / turn.readings;
    *reward = greater(worth / replay->top_rate, LEAST_REWARD);
    if (random_uniform(&replay->random) < CHANGE_CHANCE)
        draw_budget(replay);
    policy_observe(&replay->choices, replay->terms.budget_w, &turn, allowance, inputs);
    return ++replay->turns <= EPISODE_TURNS;
}

/* Like a run, an episode has its first turn at the lowest setting. */
static void reset(void *self, double inputs[static INPUTS])
{
    struct replay *replay = self;
    double unused;

    for (int s = 0; s < replay->choices.count; s++)
        replay->settings[s].factor =
            1 + replay->settings[s].uncertainty * random_normal(&replay->random);
    allowance_open(&replay->allowance, replay->terms);
    draw_budget(replay);
    replay->turns = 0;
    step(replay, 0, &unused, inputs);
}

struct environment replay_environment(struct replay *replay)
{
    return (struct environment){replay, replay->choices.count, reset, step};
}

bool replay_train(struct replay *replay, long steps, uint64_t seed, struct policy *policy,
                  struct training_stats *stats, struct error *error)
{
    SCRATCH(arena);
    struct ppo *ppo = NEW(&arena, struct ppo, 1);

    if (!ppo)
        return fail_memory(error);
    ppo_start(ppo, replay_environment(replay), seed);
    for (*stats = (struct training_stats){0}; stats->steps < steps; stats->steps += ROLLOUT) {
        stats->last_reward = ppo_iterate(ppo);
        if (stats->steps == 0)
            stats->first_reward = stats->last_reward;
    }
    *policy = (struct policy){replay->choices, replay->terms, ppo->networks.actor};
    return true;
}
