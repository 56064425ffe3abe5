/* The constants are the usual ones, but for a short horizon and some reward for entropy. */
#include "policy/budget/ppo_loss.h"

#include <math.h>
#include <string.h>

#include "base/stats.h"

#define CLIP 0.2
#define VALUE_WEIGHT 0.5
#define ENTROPY_WEIGHT 0.01

void log_softmax(double *scores, int count)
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

double ppo_loss(const struct pupil *pupil, const struct experience *steps, int count,
                struct pupil *gradient)
{
    struct tally advantages = {0};
    double weight = 1.0 / count, loss = 0;

    memset(gradient, 0, sizeof *gradient);
    for (int i = 0; i < count; i++)
        tally_add(&advantages, steps[i].advantage);
    for (int i = 0; i < count; i++) {
        double advantage =
            (steps[i].advantage - advantages.mean) / (tally_deviation(&advantages) + 1e-8);
        loss += add_actor_gradient(&pupil->actor, &steps[i], advantage, weight, &gradient->actor) +
                add_critic_gradient(&pupil->critic, &steps[i], weight, &gradient->critic);
    }
    return weight * loss;
}
