/*
 * Proximal policy optimisation (Schulman et al., 2017), for a choice among a few actions. The loss
 * is clipped, advantages are generalised estimates, and Adam takes ten epochs of minibatches over
 * each rollout.
 */
#pragma once

#include "policy/budget/trained_policy.h"

#define DISCOUNT 0.8
#define TRACE_DECAY 0.8

/* The actor scores the actions, and the critic values the state. */
struct actor_critic {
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

/* Generalised advantage estimation. `next_value` is that of the state after the last step. */
void ppo_estimate_advantages(struct experience *steps, int count, double next_value);

/* Gives the clipped loss of a minibatch, and writes its gradient. */
double ppo_loss(const struct actor_critic *networks, const struct experience *steps, int count,
                struct actor_critic *gradient);

struct environment {
    void *self;
    int actions;
    void (*reset)(void *self, double inputs[static INPUTS]);

    /* Gives the reward and the next inputs. Returns whether the episode goes on. */
    bool (*step)(void *self, int action, double *reward, double inputs[static INPUTS]);
};

enum { ROLLOUT = 2048 };

struct ppo {
    struct environment environment;
    struct random random;
    struct actor_critic networks, gradient;
    struct actor_critic mean, mean_square; /* Adam's, of the gradient */
    long updates;
    double inputs[INPUTS];
    struct experience rollout[ROLLOUT];
};

void ppo_start(struct ppo *ppo, struct environment environment, uint64_t seed);

/* Takes ROLLOUT steps and learns from them. Returns their mean reward. */
double ppo_iterate(struct ppo *ppo);
