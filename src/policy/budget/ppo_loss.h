/* What PPO minimises, over the steps of a rollout. */
#pragma once

#include "policy/budget/network.h"

#define DISCOUNT 0.8
#define TRACE_DECAY 0.8

/* The actor scores the actions, and the critic values the state. */
struct pupil {
    struct network actor, critic;
};

struct experience {
    double inputs[INPUTS];
    int action;
    double log_probability; /* of that action, when it was taken */
    double value, reward;
    bool last; /* of its episode */
    double advantage;
};

/* Turns scores into the logarithms of chances. */
void log_softmax(double *scores, int count);

/* Generalised advantage estimation. `next_value` is that of the state after the last step. */
void ppo_estimate_advantages(struct experience *steps, int count, double next_value);

/* Gives the clipped loss of a minibatch, and writes its gradient. */
double ppo_loss(const struct pupil *pupil, const struct experience *steps, int count,
                struct pupil *gradient);
