#include "lab/rehearsal.h"

#include <string.h>

static const struct leeway leeway = {(int)GRPO_LEAST_LIMIT_W, (int)GRPO_MOST_LIMIT_W, GRPO_LOW_MHZ,
                                     GRPO_TOP_MHZ};

const struct grpo_job *rehearsal_find_job(const char *name, struct error *error)
{
    if (strcmp(name, grpo_one_gpu.name) == 0)
        return &grpo_one_gpu;
    if (strcmp(name, grpo_sharded.name) == 0)
        return &grpo_sharded;
    error_set(error, true, "there is no simulated job \"%.60s\" (write %s or %s)", name,
              grpo_one_gpu.name, grpo_sharded.name);
    return NULL;
}

struct batch_shape rehearsal_shape(const struct grpo_job *job)
{
    return (struct batch_shape){
        .concurrency = min_int(job->own.concurrency, job->prompts * job->own.group_size),
        .group_size = job->own.group_size,
        .completion_length = job->own.completion_length,
    };
}

void rehearsal_start(struct rehearsal *rehearsal, const struct grpo_job *job, uint64_t seed)
{
    grpo_start(&rehearsal->run, job, seed);
    rehearsal->governor.gpus = 0;
}

void rehearsal_govern(struct rehearsal *rehearsal, struct terms terms)
{
    governor_open(&rehearsal->governor, rehearsal->run.job->gpus, leeway, terms);
    allowance_open(&rehearsal->allowance, terms);
}

static void pull(struct grpo_run *run, struct reins reins)
{
    run->core_mhz = reins.core_mhz;
    run->limit_w = reins.limit_w ? reins.limit_w : GRPO_MOST_LIMIT_W;
}

struct turn rehearsal_step(struct rehearsal *rehearsal, enum lever_kind lever, double setting)
{
    struct grpo_run *run = &rehearsal->run;
    struct governor *governor = &rehearsal->governor;
    struct grpo_settings settings = run->job->own;
    struct turn turn = {.setting = setting, .power_w = rehearsal->power_w};
    struct reins reins = {0};
    int *const whole[LEVERS] = {
        [LEVER_CONCURRENCY] = &settings.concurrency,
        [LEVER_GROUP_SIZE] = &settings.group_size,
        [LEVER_COMPLETION_LENGTH] = &settings.completion_length,
        [LEVER_CLOCK] = &reins.core_mhz,
        [LEVER_POWER_LIMIT] = &reins.limit_w,
    };

    if (whole[lever])
        *whole[lever] = (int)setting;
    else
        settings.pause = setting;
    grpo_begin_step(run, settings);
    pull(run, governor->gpus ? governor->reins : reins);
    for (double power_w; grpo_read(run, &power_w); run->capped = false) {
        if (turn.readings < STEP_READINGS_MAX)
            rehearsal->power_w[turn.readings++] = power_w;
        if (!governor->gpus)
            continue;
        turn.throttled |= run->capped || run->core_mhz;
        governor_hear(governor, &rehearsal->allowance, GRPO_READING_S,
                      allowance_judge(&rehearsal->allowance, GRPO_READING_S, power_w), run->capped);
        pull(run, governor->reins);
    }
    turn.seconds = run->now_s - run->began_s;
    turn.tokens = run->step_tokens;
    return turn;
}

void rehearsal_sweep(const struct grpo_job *job, const struct sweep_request *request,
                     struct turn_sink sink, struct lever_sweep *sweep)
{
    struct rehearsal rehearsal;
    enum lever_kind lever;
    double setting;

    rehearsal_start(&rehearsal, job, request->seed);
    lever_sweep_open(sweep, request, rehearsal_shape(job), leeway);
    while (lever_sweep_next(sweep, &lever, &setting)) {
        struct turn turn = rehearsal_step(&rehearsal, lever, setting);
        lever_sweep_report(sweep, &turn);
        if (sink.take)
            sink.take(sink.self, lever, &turn);
    }
}
