/* A model of a job, made of its recorded turns, on which to train a policy. */
#pragma once

#include "base/arena.h"
#include "policy/budget/ppo.h"

enum { BUDGET_LEVELS = 9 };

struct replayed_setting {
    const struct turn **turns;
    int count;
    double rate;
    double uncertainty; /* the standard error of its mean power, as a share */
    double factor;      /* on its power, in this episode */
};

struct replay {
    struct choices choices;
    struct terms terms;
    struct replayed_setting settings[SETTINGS_MAX];
    double top_rate;
    double prices[BUDGET_LEVELS]; /* in tokens a second, of always being over that budget */

    struct random random;
    struct allowance allowance;
    int level, turns;
    double *power_w; /* of the turn being replayed */
};

/* The turns must outlive the replay. Refuses those that do not cover two settings. */
bool replay_fit(struct replay *replay, const struct turn *turns, int count, struct terms terms,
                uint64_t seed, struct arena *arena, struct error *error);

struct environment replay_environment(struct replay *replay);

/* The results of training. Rewards are means for a turn; 1 is the fastest setting's tokens. */
struct training_stats {
    long steps;
    double first_reward, last_reward;
};

/* Trains for `steps` turns, rounded up to whole rollouts. */
bool replay_train(struct replay *replay, long steps, uint64_t seed, struct policy *policy,
                  struct training_stats *stats, struct error *error);
