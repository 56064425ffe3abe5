/* Proximal policy optimisation (Schulman et al., 2017), for a choice among a few actions. */
#pragma once

#include "policy/budget/ppo_loss.h"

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
    struct pupil pupil, gradient;
    struct pupil mean, mean_square; /* Adam's, of the gradient */
    long updates;
    double inputs[INPUTS];
    struct experience rollout[ROLLOUT];
};

void ppo_start(struct ppo *ppo, struct environment environment, uint64_t seed);

/* Takes ROLLOUT steps and learns from them. Returns their mean reward. */
double ppo_iterate(struct ppo *ppo);
