#include "sim/evaluation/simulated_job.h"

#include <string.h>

static const struct setting_range setting_range = {(int)GRPO_LEAST_LIMIT_W, (int)GRPO_MOST_LIMIT_W,
                                                   GRPO_LOW_MHZ, GRPO_TOP_MHZ};

const struct grpo_job *simulated_job_find_job(const char *name, struct error *error)
{
    if (strcmp(name, grpo_one_gpu.name) == 0)
        return &grpo_one_gpu;
    if (strcmp(name, grpo_sharded.name) == 0)
        return &grpo_sharded;
    error_set(error, true, "there is no simulated job \"%.60s\" (write %s or %s)", name,
              grpo_one_gpu.name, grpo_sharded.name);
    return NULL;
}

struct batch_shape simulated_job_shape(const struct grpo_job *job)
{
    return (struct batch_shape){
        .concurrency = min_int(job->own.concurrency, job->prompts * job->own.group_size),
        .group_size = job->own.group_size,
        .completion_length = job->own.completion_length,
    };
}

void simulated_job_start(struct simulated_job *sim, const struct grpo_job *job, uint64_t seed)
{
    grpo_start(&sim->run, job, seed);
    sim->governor.gpus = 0;
}

void simulated_job_govern(struct simulated_job *sim, struct terms terms)
{
    governor_open(&sim->governor, sim->run.job->gpus, setting_range, 0, terms);
    allowance_open(&sim->allowance, terms);
}

static void apply_settings(struct grpo_run *run, struct gpu_settings gpu)
{
    run->core_mhz = gpu.core_mhz;
    run->limit_w = gpu.limit_w ? gpu.limit_w : GRPO_MOST_LIMIT_W;
}

struct turn simulated_job_step(struct simulated_job *sim, enum lever_kind lever, double setting)
{
    struct grpo_run *run = &sim->run;
    struct governor *governor = &sim->governor;
    struct grpo_settings settings = run->job->own;
    struct turn turn = {.setting = setting, .power_w = sim->power_w};
    struct gpu_settings gpu = {0};
    int *const whole[LEVERS] = {
        [LEVER_CONCURRENCY] = &settings.concurrency,
        [LEVER_GROUP_SIZE] = &settings.group_size,
        [LEVER_COMPLETION_LENGTH] = &settings.completion_length,
        [LEVER_CLOCK] = &gpu.core_mhz,
        [LEVER_POWER_LIMIT] = &gpu.limit_w,
    };

    if (whole[lever])
        *whole[lever] = (int)setting;
    else if (lever == LEVER_PAUSE)
        settings.pause = setting;
    grpo_begin_step(run, settings);
    apply_settings(run, governor->gpus ? governor->gpu_settings : gpu);
    for (double power_w; grpo_read(run, &power_w); run->capped = false) {
        if (turn.readings < STEP_READINGS_MAX)
            sim->power_w[turn.readings++] = power_w;
        if (!governor->gpus)
            continue;
        turn.throttled |= run->capped || run->core_mhz;
        governor_observe(governor, &sim->allowance, GRPO_READING_S,
                         allowance_judge(&sim->allowance, GRPO_READING_S, power_w), run->capped);
        apply_settings(run, governor->gpu_settings);
    }
    turn.seconds = run->now_s - run->began_s;
    turn.tokens = run->step_tokens;
    return turn;
}

void simulated_job_sweep(const struct grpo_job *job, const struct sweep_request *request,
                         struct turn_sink sink, struct lever_sweep *sweep)
{
    struct simulated_job sim;
    enum lever_kind lever;
    double setting;

    simulated_job_start(&sim, job, request->seed);
    lever_sweep_open(sweep, request, simulated_job_shape(job), setting_range);
    while (lever_sweep_next(sweep, &lever, &setting)) {
        struct turn turn = simulated_job_step(&sim, lever, setting);
        lever_sweep_report(sweep, &turn);
        if (sink.take)
            sink.take(sink.self, lever, &turn);
    }
}
