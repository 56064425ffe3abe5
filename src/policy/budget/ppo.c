#include "policy/budget/ppo.h"

#include <math.h>
#include <string.h>

#include "base/stats.h"

/* The constants are the usual ones, except for a short horizon and some reward for entropy. */
#define CLIP 0.2
#define VALUE_WEIGHT 0.5
#define ENTROPY_WEIGHT 0.01

/* Turns scores into the logarithms of probabilities. */
static void log_softmax(double *scores, int count)
{
    double top = -INFINITY, sum = 0;

    for (int i = 0; i < count; i++)
        top = greater(top, scores[i]);
    for (int i = 0; i < count; i++)
        sum += exp(scores[i] - top);
    top += log(sum);
    for (int i = 0; i < count; i++)
        scores[i] -= top;
}

void ppo_estimate_advantages(struct experience *steps, int count, double next_value)
{
    double advantage = 0;

    for (int i = count - 1; i >= 0; i--) {
        double future = steps[i].last ? 0 : DISCOUNT * (next_value + TRACE_DECAY * advantage);
        advantage = steps[i].advantage = steps[i].reward + future - steps[i].value;
        next_value = steps[i].value;
    }
}

/* Both of these add one step's gradient, times `weight`, and return its loss. */

static double add_actor_gradient(const struct network *actor, const struct experience *step,
                                 double advantage, double weight, struct network *gradient)
{
    double probabilities[OUTPUTS_MAX], slopes[OUTPUTS_MAX], entropy = 0;
    struct activations found;

    network_run(actor, step->inputs, &found);
    log_softmax(found.outputs, actor->outputs);
    for (int i = 0; i < actor->outputs; i++) {
        probabilities[i] = exp(found.outputs[i]);
        entropy -= probabilities[i] * found.outputs[i];
    }

    double ratio = exp(found.outputs[step->action] - step->log_probability);
    double gain = ratio * advantage, clipped = clamp(ratio, 1 - CLIP, 1 + CLIP) * advantage;
    double pull = gain <= clipped ? gain : 0;
    for (int i = 0; i < actor->outputs; i++)
        slopes[i] = weight * (pull * (probabilities[i] - (i == step->action)) +
                              ENTROPY_WEIGHT * probabilities[i] * (found.outputs[i] + entropy));
    network_backpropagate(actor, step->inputs, &found, slopes, gradient);
    return -lesser(gain, clipped) - ENTROPY_WEIGHT * entropy;
}

static double add_critic_gradient(const struct network *critic, const struct experience *step,
                                  double weight, struct network *gradient)
{
    struct activations found;

    network_run(critic, step->inputs, &found);

    double miss = found.outputs[0] - (step->value + step->advantage);
    network_backpropagate(critic, step->inputs, &found, &(double){weight * VALUE_WEIGHT * 2 * miss},
                          gradient);
    return VALUE_WEIGHT * square(miss);
}

double ppo_loss(const struct actor_critic *networks, const struct experience *steps, int count,
                struct actor_critic *gradient)
{
    struct tally advantages = {0};
    double weight = 1.0 / count, loss = 0;

    memset(gradient, 0, sizeof *gradient);
    for (int i = 0; i < count; i++)
        tally_add(&advantages, steps[i].advantage);
    for (int i = 0; i < count; i++) {
        double advantage =
            (steps[i].advantage - advantages.mean) / (tally_deviation(&advantages) + 1e-8);
        loss +=
            add_actor_gradient(&networks->actor, &steps[i], advantage, weight, &gradient->actor) +
            add_critic_gradient(&networks->critic, &steps[i], weight, &gradient->critic);
    }
    return weight * loss;
}

enum { MINIBATCH = 64, EPOCHS = 10 };

#define GRADIENT_MAX 0.5
#define LEARNING_RATE 3e-4
#define MEAN_DECAY 0.9
#define SQUARE_DECAY 0.999
#define ADAM_EPSILON 1e-5
#define ACTOR_GAIN 0.01 /* so that all actions start about as likely */

void ppo_start(struct ppo *ppo, struct environment environment, uint64_t seed)
{
    memset(ppo, 0, sizeof *ppo);
    ppo->environment = environment;
    ppo->random = random_stream(seed, 0);
    network_start(&ppo->networks.actor, environment.actions, ACTOR_GAIN, &ppo->random);
    network_start(&ppo->networks.critic, 1, 1, &ppo->random);
    environment.reset(environment.self, ppo->inputs);
}

static double find_value(const struct actor_critic *networks, const double inputs[static INPUTS])
{
    struct activations found;

    network_run(&networks->critic, inputs, &found);
    return found.outputs[0];
}

static void take_step(struct ppo *ppo, struct experience *step)
{
    struct environment environment = ppo->environment;
    double draw = random_uniform(&ppo->random);
    struct activations found;

    *step = (struct experience){.value = find_value(&ppo->networks, ppo->inputs)};
    memcpy(step->inputs, ppo->inputs, sizeof step->inputs);
    network_run(&ppo->networks.actor, ppo->inputs, &found);
    log_softmax(found.outputs, environment.actions);
    for (; step->action < environment.actions - 1; step->action++) {
        draw -= exp(found.outputs[step->action]);
        if (draw < 0)
            break;
    }
    step->log_probability = found.outputs[step->action];
    step->last = !environment.step(environment.self, step->action, &step->reward, ppo->inputs);
    if (step->last)
        environment.reset(environment.self, ppo->inputs);
}

static double sum_squares(const double *values, int count)
{
    double sum = 0;

    for (int i = 0; i < count; i++)
        sum += square(values[i]);
    return sum;
}

/* Adam (Kingma and Ba, 2015), on a gradient times `scale`. */
static void descend(struct network *network, const struct network *gradient, double scale,
                    struct network *mean, struct network *mean_square, long updates)
{
    double rate = LEARNING_RATE / (1 - pow(MEAN_DECAY, (double)updates));
    double correction = 1 / (1 - pow(SQUARE_DECAY, (double)updates));

    for (int i = 0; i < network_size(network); i++) {
        double slope = scale * gradient->weights[i];
        mean->weights[i] += (1 - MEAN_DECAY) * (slope - mean->weights[i]);
        mean_square->weights[i] += (1 - SQUARE_DECAY) * (square(slope) - mean_square->weights[i]);
        network->weights[i] -=
            rate * mean->weights[i] / (sqrt(correction * mean_square->weights[i]) + ADAM_EPSILON);
    }
}

static void learn_from(struct ppo *ppo, const struct experience *minibatch)
{
    struct actor_critic *networks = &ppo->networks, *gradient = &ppo->gradient;

    ppo_loss(networks, minibatch, MINIBATCH, gradient);

    double norm = sqrt(sum_squares(gradient->actor.weights, network_size(&networks->actor)) +
                       sum_squares(gradient->critic.weights, network_size(&networks->critic)));
    double scale = GRADIENT_MAX / greater(norm, GRADIENT_MAX);
    ppo->updates++;
    descend(&networks->actor, &gradient->actor, scale, &ppo->mean.actor, &ppo->mean_square.actor,
            ppo->updates);
    descend(&networks->critic, &gradient->critic, scale, &ppo->mean.critic,
            &ppo->mean_square.critic, ppo->updates);
}

double ppo_iterate(struct ppo *ppo)
{
    double reward = 0;

    for (int i = 0; i < ROLLOUT; i++) {
        take_step(ppo, &ppo->rollout[i]);
        reward += ppo->rollout[i].reward;
    }
    ppo_estimate_advantages(ppo->rollout, ROLLOUT, find_value(&ppo->networks, ppo->inputs));
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        SHUFFLE(&ppo->random, ppo->rollout, ROLLOUT);
        for (int i = 0; i < ROLLOUT; i += MINIBATCH)
            learn_from(ppo, &ppo->rollout[i]);
    }
    return reward / ROLLOUT;
}
