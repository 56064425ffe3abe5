/* Lets ppo.py give Wattshed's PPO and stable-baselines3's the very same environment. */
#include "policy/budget/replay.h"
#include "policy/files/turn_file.h"

bool bench_open(const char *path, double budget_w);
int bench_actions(void);
void bench_seed(uint64_t seed);
void bench_reset(double *inputs);
bool bench_step(int action, double *reward, double *inputs);
void bench_start(uint64_t seed);
double bench_iterate(void);

static struct arena arena;
static struct replay replay;
static struct ppo ppo;

bool bench_open(const char *path, double budget_w)
{
    struct warnings warnings = {0};
    struct turn_list turns;
    struct error error;

    return turns_read(path, LEVER_CONCURRENCY, &arena, &turns, &warnings, &error) &&
           replay_fit(&replay, turns.items, turns.count, (struct terms){budget_w, 0.01, 0}, 0,
                      &arena, &error);
}

int bench_actions(void)
{
    return replay.choices.count;
}

void bench_seed(uint64_t seed)
{
    replay.random = random_stream(seed, 1);
}

void bench_reset(double *inputs)
{
    replay_environment(&replay).reset(&replay, inputs);
}

bool bench_step(int action, double *reward, double *inputs)
{
    return replay_environment(&replay).step(&replay, action, reward, inputs);
}

void bench_start(uint64_t seed)
{
    ppo_start(&ppo, replay_environment(&replay), seed);
}

double bench_iterate(void)
{
    return ppo_iterate(&ppo);
}
