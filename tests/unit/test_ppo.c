#include "support/support.h"

#include <math.h>
#include <string.h>

#include "policy/budget/replay.h"
#include "policy/files/policy_file.h"

enum { ACTIONS = 3, STEPS = 24 };

static struct ppo ppo;

/* Old chances are far enough from the new that some steps are clipped on each side. */
static void draw_steps(struct random *random, struct experience *steps)
{
    for (int i = 0; i < STEPS; i++) {
        steps[i] = (struct experience){
            .action = random_below(random, ACTIONS),
            .log_probability = log(1.0 / ACTIONS) + 0.4 * random_normal(random),
            .value = random_normal(random),
            .reward = random_normal(random),
            .advantage = random_normal(random),
            .last = random_below(random, 6) == 0,
        };
        for (int input = 0; input < INPUTS; input++)
            steps[i].inputs[input] = random_normal(random);
    }
}

static void check_gradient(struct network *network, const struct network *gradient,
                           const struct experience *steps)
{
    static struct actor_critic unused;
    const double delta = 1e-6;
    double size = 0;

    for (int i = 0; i < network_size(network); i++) {
        double weight = network->weights[i], losses[2];
        for (int side = 0; side < 2; side++) {
            network->weights[i] = weight + (side ? delta : -delta);
            losses[side] = ppo_loss(&ppo.networks, steps, STEPS, &unused);
        }
        network->weights[i] = weight;
        set_case("weight %d of a network with %d outputs", i, network->outputs);
        assert_near(gradient->weights[i], (losses[1] - losses[0]) / (2 * delta), 1e-8);
        size += fabs(gradient->weights[i]);
    }
    assert_between(size, 1, INFINITY);
}

TEST(every_gradient_matches_a_numerical_one)
{
    struct random random = random_stream(1, 0);
    struct experience steps[STEPS];

    network_start(&ppo.networks.actor, ACTIONS, 0.5, &random);
    network_start(&ppo.networks.critic, 1, 1, &random);
    draw_steps(&random, steps);
    ppo_loss(&ppo.networks, steps, STEPS, &ppo.gradient);
    check_gradient(&ppo.networks.actor, &ppo.gradient.actor, steps);
    check_gradient(&ppo.networks.critic, &ppo.gradient.critic, steps);
}

TEST(advantages_are_the_discounted_sums_of_surprises_within_an_episode)
{
    struct random random = random_stream(2, 0);
    struct experience steps[STEPS];
    const double next_value = 0.7;

    draw_steps(&random, steps);
    ppo_estimate_advantages(steps, STEPS, next_value);
    for (int from = 0; from < STEPS; from++) {
        double sum = 0;
        for (int i = from; i < STEPS && (i == from || !steps[i - 1].last); i++) {
            double next = steps[i].last ? 0 : i + 1 < STEPS ? steps[i + 1].value : next_value;
            sum += pow(DISCOUNT * TRACE_DECAY, i - from) *
                   (steps[i].reward + DISCOUNT * next - steps[i].value);
        }
        assert_near(steps[from].advantage, sum, 1e-12);
    }
}

/* Action 0 pays a little now. Action 1 pays nothing, but lets action 2 pay much in the next step.
 */
static void reset_chain(void *self, double inputs[static INPUTS])
{
    *(int *)self = 0;
    memset(inputs, 0, INPUTS * sizeof *inputs);
}

static bool step_chain(void *self, int action, double *reward, double inputs[static INPUTS])
{
    *reward = action == 0 ? 0.2 : action == 2 ? inputs[0] : 0;
    inputs[0] = action == 1;
    return ++*(int *)self < 100;
}

TEST(it_learns_to_give_up_a_small_reward_for_a_larger_one_later)
{
    double reward = 0;
    int age;

    ppo_start(&ppo, (struct environment){&age, ACTIONS, reset_chain, step_chain}, 1);
    assert_between(ppo_iterate(&ppo), 0.15, 0.21);
    for (int i = 0; i < 14; i++)
        reward = ppo_iterate(&ppo);
    assert_between(reward, 0.45, 0.5);
}

static void train(uint64_t seed, struct policy *policy)
{
    SCRATCH(arena);
    static struct replay replay;
    static const double low_w[] = {400, 410}, high_w[] = {590, 610};
    const struct turn turns[] = {{4, 1, 100, low_w, 2, false}, {8, 1, 200, high_w, 2, false}};
    struct training_stats training_stats = {0};
    struct error error;

    assert_ok(replay_fit(&replay, turns, 2, (struct terms){600, 0.01, 0}, seed, &arena, &error) &&
                  replay_train(&replay, 1, seed, policy, &training_stats, &error),
              &error);
    assert_int_equal(training_stats.steps, ROLLOUT);
}

TEST(a_seed_fixes_a_policy_and_its_file_keeps_every_bit)
{
    static struct policy first, again, other, read;
    struct path path = scratch_path("policy.json");
    struct error error;

    train(1, &first);
    train(1, &again);
    train(2, &other);
    assert_memory_equal(first.network.weights, again.network.weights, sizeof first.network.weights);
    assert_memory_not_equal(first.network.weights, other.network.weights,
                            sizeof first.network.weights);
    assert_ok(policy_write(path.text, &first, &error) && policy_read(path.text, &read, &error),
              &error);
    assert_memory_equal(first.network.weights, read.network.weights, sizeof first.network.weights);
    assert_ok(policy_check(&read, &first.choices, &error), &error);
    assert_near(read.terms.violations, 0.01, 0);
}

RUN_TESTS(T(every_gradient_matches_a_numerical_one),
          T(advantages_are_the_discounted_sums_of_surprises_within_an_episode),
          T(it_learns_to_give_up_a_small_reward_for_a_larger_one_later),
          T(a_seed_fixes_a_policy_and_its_file_keeps_every_bit))
