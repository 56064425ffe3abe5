#include "support/checkpointing_job.h"

#include "support/draw.h"

#define LOADING_S 1

static uint64_t job_seed;
static int job_period;

static void add_dips(int step, struct work *work)
{
    struct random random = random_stream(job_seed, (uint64_t)step);

    if (step == 0) {
        work->idle_s = LOADING_S;
    } else if (step % job_period == 0 && random_below(&random, 3) == 0) {
        work->light_s = draw_log_between(&random, 0.3, 4);
        work->light_load = draw_between(&random, 0.1, 0.5);
    } else if (step % job_period == 0) {
        work->idle_s = draw_log_between(&random, 0.1, 6);
        work->only_first_idles = random_below(&random, 2);
    }
}

struct scenario scenario_checkpointing(uint64_t seed, int period, int steps)
{
    struct scenario scenario = scenario_loop(seed);

    job_seed = seed;
    job_period = period;
    scenario.setup.model = "h100";
    scenario.setup.gpus = 8;
    scenario.setup.limit_delay_s = 0.1;
    scenario.exposed_s = 0.01;
    scenario.steps = steps;
    scenario.shape_work = add_dips;
    scenario.ends = true;
    return scenario;
}
