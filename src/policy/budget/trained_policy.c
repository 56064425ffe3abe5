/* A stored policy depends on these inputs, so a change to them needs a new version of its file. */
#include "policy/budget/trained_policy.h"

#include <math.h>

#include "base/text.h"

static void draw_weights(double *weights, int count, double deviation, struct random *random)
{
    for (int i = 0; i < count; i++)
        weights[i] = deviation * random_normal(random);
}

void network_start(struct network *network, int outputs, double gain, struct random *random)
{
    *network = (struct network){.outputs = outputs};
    for (int i = 0; i < INPUTS; i++)
        draw_weights(network->first[i], HIDDEN, sqrt(2.0 / HIDDEN), random);
    for (int i = 0; i < HIDDEN; i++)
        draw_weights(network->second[i], HIDDEN, sqrt(2.0 / HIDDEN), random);
    for (int i = 0; i < outputs; i++)
        draw_weights(network->heads[i], HIDDEN, gain / sqrt(HIDDEN), random);
}

/* Nearly all the time goes to these two, whose fixed length lets the compiler vectorise them. */
static void add_scaled(double *restrict sums, const double *restrict row, double factor)
{
    for (int i = 0; i < HIDDEN; i++)
        sums[i] += factor * row[i];
}

static double dot(const double *a, const double *b)
{
    double sums[4] = {0};

    for (int i = 0; i < HIDDEN; i += 4)
        for (int lane = 0; lane < 4; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

static void run_layer(const double (*rows)[HIDDEN], const double *inputs, int count,
                      double *outputs)
{
    double sums[HIDDEN] = {0};

    for (int i = 0; i <= count; i++)
        add_scaled(sums, rows[i], i < count ? inputs[i] : 1);
    for (int i = 0; i < HIDDEN; i++)
        outputs[i] = 1 - 2 / (exp(2 * sums[i]) + 1); /* tanh, in a third of libm's time */
}

void network_run(const struct network *network, const double inputs[static INPUTS],
                 struct activations *activations)
{
    run_layer(network->first, inputs, INPUTS, activations->first);
    run_layer(network->second, activations->first, HIDDEN, activations->second);
    for (int i = 0; i < network->outputs; i++)
        activations->outputs[i] =
            dot(network->heads[i], activations->second) + network->heads[i][HIDDEN];
}

/* Takes `slopes` back through tanh, and adds what they mean for the layer's weights. */
static void backpropagate_layer(double (*rows)[HIDDEN], const double *inputs, int count,
                                const double *outputs, double *slopes)
{
    for (int i = 0; i < HIDDEN; i++)
        slopes[i] *= 1 - square(outputs[i]);
    for (int i = 0; i <= count; i++)
        add_scaled(rows[i], slopes, i < count ? inputs[i] : 1);
}

void network_backpropagate(const struct network *network, const double inputs[static INPUTS],
                           const struct activations *activations, const double *slopes,
                           struct network *gradient)
{
    double second[HIDDEN] = {0}, first[HIDDEN];

    for (int i = 0; i < network->outputs; i++) {
        add_scaled(gradient->heads[i], activations->second, slopes[i]);
        gradient->heads[i][HIDDEN] += slopes[i];
        add_scaled(second, network->heads[i], slopes[i]);
    }
    backpropagate_layer(gradient->second, activations->first, HIDDEN, activations->second, second);
    for (int i = 0; i < HIDDEN; i++)
        first[i] = dot(network->second[i], second);
    backpropagate_layer(gradient->first, inputs, INPUTS, activations->first, first);
}

#define POWER_GAIN 10 /* makes a tenth of the budget one unit */
#define INPUT_MAX 4
#define ALLOWANCE_TURNS 30

bool policy_check(const struct policy *policy, const struct choices *choices, struct error *error)
{
    bool same = policy->choices.count == choices->count;
    char list[MESSAGE_SIZE / 2] = "";

    for (int i = 0; i < policy->choices.count; i++) {
        same = same && policy->choices.values[i] == choices->values[i];
        TEXT_APPEND(list, "%s%g", i ? "," : "", policy->choices.values[i]);
    }
    return same || refuse(error, "the policy was trained for other settings: %s", list);
}

static double scale_power(double power_w, double against_w)
{
    return clamp(POWER_GAIN * (power_w / against_w - 1), -INPUT_MAX, INPUT_MAX);
}

double policy_scale_allowance(const struct allowance *allowance, int turn_readings)
{
    return tanh(allowance_left(allowance) /
                (1 + ALLOWANCE_TURNS * turn_readings * allowance->terms.violations));
}

void policy_observe(const struct choices *choices, double trained_w, const struct turn *turn,
                    const struct allowance *allowance, double inputs[static INPUTS])
{
    double budget_w = allowance->terms.budget_w, peak_w = 0, over = 0;

    for (int i = 0; i < turn->readings; i++) {
        peak_w = greater(peak_w, turn->power_w[i]);
        over += turn->power_w[i] > budget_w;
    }
    inputs[0] = 2.0 * choices_find(choices, turn->setting) / max_int(choices->count - 1, 1) - 1;
    inputs[1] = scale_power(turn_mean_w(turn), budget_w);
    inputs[2] = scale_power(peak_w, budget_w);
    inputs[3] = sqrt(over / turn->readings);
    inputs[4] = policy_scale_allowance(allowance, turn->readings);
    inputs[5] = scale_power(budget_w, trained_w);
}

int policy_choose(const struct policy *policy, const struct turn *turn,
                  const struct allowance *allowance)
{
    struct activations found;
    double inputs[INPUTS];
    int best = 0;

    policy_observe(&policy->choices, policy->terms.budget_w, turn, allowance, inputs);
    network_run(&policy->network, inputs, &found);
    for (int i = 1; i < policy->choices.count; i++)
        if (found.outputs[i] > found.outputs[best])
            best = i;
    return best;
}
