/*
 * A trained policy: a network that scores each setting from what the last turn showed. Its inputs
 * are that turn's setting, its mean power, peak and share over budget, the allowance that is left,
 * and the budget.
 */
#pragma once

#include "base/random.h"
#include "policy/budget/allowance.h"
#include "policy/budget/turn.h"

/* The network has two hidden layers with tanh, and linear outputs. */
enum { INPUTS = 6, HIDDEN = 32, OUTPUTS_MAX = SETTINGS_MAX };

/* A layer's last row of weights is its bias. Gradients and Adam's moments have this shape too. */
struct network {
    int outputs;
    union {
        struct {
            double first[INPUTS + 1][HIDDEN];
            double second[HIDDEN + 1][HIDDEN];
            double heads[OUTPUTS_MAX][HIDDEN + 1];
        };
        double weights[(INPUTS + 1 + HIDDEN + 1) * HIDDEN + OUTPUTS_MAX * (HIDDEN + 1)];
    };
};

/* How many of `weights` are in use. */
static inline int network_size(const struct network *network)
{
    return COUNT_OF(network->weights) - (OUTPUTS_MAX - network->outputs) * (HIDDEN + 1);
}

struct activations {
    double first[HIDDEN], second[HIDDEN], outputs[OUTPUTS_MAX];
};

/* `gain` scales the outputs that it starts with. */
void network_start(struct network *network, int outputs, double gain, struct random *random);

void network_run(const struct network *network, const double inputs[static INPUTS],
                 struct activations *activations);

/* Adds to `gradient`, given the slope of the loss against each output of that run. */
void network_backpropagate(const struct network *network, const double inputs[static INPUTS],
                           const struct activations *activations, const double *slopes,
                           struct network *gradient);

struct policy {
    struct choices choices;
    struct terms terms; /* that it was trained for */
    struct network network;
};

/* Refuses a policy that was trained for other settings. */
bool policy_check(const struct policy *policy, const struct choices *choices, struct error *error);

/* The network's inputs, once `allowance` has judged the turn and holds the next one's budget. */
void policy_observe(const struct choices *choices, double trained_w, const struct turn *turn,
                    const struct allowance *allowance, double inputs[static INPUTS]);

/* What is left of the allowance, from -1 to 1, as the policy sees it. */
double policy_scale_allowance(const struct allowance *allowance, int turn_readings);

/* The index of the setting that scores best. */
int policy_choose(const struct policy *policy, const struct turn *turn,
                  const struct allowance *allowance);
