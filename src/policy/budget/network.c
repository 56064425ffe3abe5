#include "policy/budget/network.h"

#include <math.h>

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
