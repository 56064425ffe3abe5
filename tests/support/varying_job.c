#include "support/varying_job.h"

#include <math.h>

#include "support/virtual_host.h"

#define CALL_S 0.005
#define LIMIT_STEP_W 5

struct scenario scenario_varying(uint64_t seed)
{
    struct scenario scenario = scenario_loop(seed);

    scenario.setup.model = "h100";
    scenario.setup.gpus = 8;
    scenario.microbatches = 1;
    scenario.forward_s = 0.18;
    scenario.exposed_s = 0.01;
    scenario.length_spread = 0.3;
    scenario.sizes = SIZES_BY_STEP;
    scenario.steps = 300;
    scenario_set_switch(&scenario, CALL_S);
    return scenario;
}

void scenario_set_switch(struct scenario *scenario, double switch_s)
{
    scenario->setup.switch_s = lesser(switch_s, CALL_S);
    scenario->setup.settling_s = switch_s - scenario->setup.switch_s;
}

/* Work of so many seconds at the top clock, at a lock or at the clock that the limit allows. */
static struct cost cost_of(const struct sim_gpu *gpu, enum ws_sim_work work, double seconds,
                           int clock)
{
    const struct sim_response *response = &gpu->responses[work];

    while (response->power_w[clock] > gpu->limit_w)
        clock++;
    seconds *= response->slowdown[clock];
    return (struct cost){seconds, seconds * response->power_w[clock]};
}

static struct cost cost_of_passes(const struct sim_gpu *gpu, double forward_s, int clock)
{
    struct cost forward = cost_of(gpu, WS_SIM_FORWARD, forward_s, clock);
    struct cost backward = cost_of(gpu, WS_SIM_BACKWARD, 2 * forward_s, clock);

    return (struct cost){forward.time_s + backward.time_s, forward.energy_j + backward.energy_j};
}

/* The least energy until `end_s`, at any of the first so many clocks. */
static double least_energy_j(const struct sim_gpu *gpu, double forward_s, double end_s, int clocks)
{
    double least_j = INFINITY;

    for (int clock = 0; clock < clocks; clock++) {
        struct cost cost = cost_of_passes(gpu, forward_s, clock);

        if (cost.time_s <= end_s)
            least_j = lesser(least_j, cost.energy_j + (end_s - cost.time_s) * gpu->idle_w[clock]);
    }
    return least_j;
}

double oracle_saving(const struct scenario *scenario)
{
    const struct sim_world *world = machine_start(scenario->setup);
    const struct sim_gpu *gpu = world->gpus;
    double fixed_j = cost_of(gpu, WS_SIM_OPTIMIZER, scenario->optimizer_s, 0).energy_j +
                     cost_of(gpu, WS_SIM_COLLECTIVE, scenario->exposed_s, 0).energy_j;
    double found_j = 0, least_j = 0;

    for (int step = 0; step < scenario->steps; step++) {
        double forward_s[JOB_GPUS_MAX] = {0}, end_s = 0;

        for (int i = 0; i < world->gpu_count; i++) {
            for (int microbatch = 0; microbatch < scenario->microbatches; microbatch++)
                forward_s[i] += scenario->forward_s *
                                work_of_length(scenario_length(scenario, i, step, microbatch));
            end_s = greater(end_s, cost_of_passes(gpu, forward_s[i], 0).time_s);
        }
        for (int i = 0; i < world->gpu_count; i++) {
            found_j += fixed_j + least_energy_j(gpu, forward_s[i], end_s, 1);
            least_j += fixed_j + least_energy_j(gpu, forward_s[i], end_s, world->clock_count);
        }
    }
    return 1 - least_j / found_j;
}

double best_limit_saving(struct scenario scenario)
{
    static struct comparison runs;
    double best = 0, slowdown = 0;

    scenario.steps = 40;
    scenario.setup.limit_w = machine_start(scenario.setup)->gpus->limit_w;
    job_run_plain(&scenario, &runs.plain);
    while (slowdown <= scenario.slowdown) {
        scenario.setup.limit_w -= LIMIT_STEP_W;
        job_run_plain(&scenario, &runs.tuned);
        slowdown = true_slowdown(&runs, 1, scenario.steps);
        if (slowdown <= scenario.slowdown)
            best = greater(best, true_saving(&runs, 1, scenario.steps));
    }
    return best;
}
