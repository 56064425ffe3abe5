/*
 * A pass reads the weights from memory while the cores work on its batch, and takes the root of the
 * two times' squares. Each of the two draws power for the share of the pass that it is busy. So a
 * larger batch costs little time and much power.
 *
 * A sharded model's layers are divided among its GPUs, which take turns: one works while the others
 * wait. Its memory holds few sequences at once, so a larger group only makes more waves and more
 * microbatches of the same kind. On one GPU the whole batch fits, and the group sets its size.
 */
#include "sim/grpo.h"

#include <math.h>

#include "base/stats.h"
#include "base/util.h"
#include "sim/models.h"

#define MEMORY_W 130
#define PROMPT_TOKENS 80
#define MEDIAN_LENGTH 250
#define PROMPT_SPREAD 0.3 /* of the logarithm of length: between prompts, and within a group */
#define GROUP_SPREAD 0.3
#define DRIFT_KEPT 0.78 /* from one reading to the next, for a memory of 2 s */
#define SENSOR_NOISE 0.01

/*
 * The times, the drift and the sharded job's budget are fitted to the uncontrolled and static
 * figures of Curcio (arXiv 2608.11226), which tests/unit/test_grpo.c holds them to.
 */
const struct grpo_job grpo_one_gpu = {
    .name = "one-gpu",
    .gpus = 1,
    .prompts = 4,
    .own = {.concurrency = 64, .group_size = 4, .completion_length = 256},
    .microbatch_most = 16,
    .budget_w = 314.6,
    .weights_s = 0.1985,
    .sequence_s = 0.00098,
    .token_s = 0.0004,
    .launch_s = 0.273,
    .score_s = 0.05,
    .drift = 0.04,
};

const struct grpo_job grpo_sharded = {
    .name = "sharded",
    .gpus = 4,
    .prompts = 8,
    .own = {.concurrency = 8, .group_size = 4, .completion_length = 256},
    .microbatch_most = 1,
    .budget_w = 613.5,
    .weights_s = 0.0281,
    .sequence_s = 0.00248,
    .token_s = 0.0003,
    .launch_s = 0.033,
    .score_s = 0.005,
    .drift = 0.055,
};

void grpo_start(struct grpo_run *run, const struct grpo_job *job, uint64_t seed)
{
    *run = (struct grpo_run){
        .job = job, .seed = seed, .noise = random_stream(seed, 0), .limit_w = GRPO_MOST_LIMIT_W};
}

static void add_segment(struct grpo_run *run, struct grpo_segment segment)
{
    run->segments[run->segment_count++] = segment;
}

/* A completion that has ended leaves the batch. */
static void add_wave(struct grpo_run *run, double *lengths, int count)
{
    sort_ascending(lengths, count);
    for (int ended = 0; ended < count; ended++)
        add_segment(run, (struct grpo_segment){
                             .passes = lengths[ended] - (ended ? lengths[ended - 1] : 0),
                             .memory_s = run->job->weights_s,
                             .core_s = (count - ended) * run->job->sequence_s,
                         });
}

/* Lengths are drawn by position, so every controller meets the same prompts. */
static void draw_group(const struct grpo_run *run, int prompt, struct grpo_settings settings,
                       double *lengths)
{
    struct random random = random_stream(run->seed, (uint64_t)run->steps << 8 | (uint64_t)prompt);
    double median = MEDIAN_LENGTH * exp(PROMPT_SPREAD * random_normal(&random));

    for (int i = 0; i < settings.group_size; i++)
        lengths[i] = lesser(ceil(median * exp(GROUP_SPREAD * random_normal(&random))),
                            settings.completion_length);
}

void grpo_begin_step(struct grpo_run *run, struct grpo_settings settings)
{
    const struct grpo_job *job = run->job;
    int count = job->prompts * settings.group_size;
    int waves = (count + settings.concurrency - 1) / settings.concurrency;
    int microbatch = min_int(settings.group_size, job->microbatch_most);
    double lengths[GRPO_SEQUENCES_MAX] = {0};

    run->steps++;
    run->segment_count = run->at = 0;
    run->step_tokens = 0;
    run->began_s = run->now_s;
    run->pause = settings.pause;
    for (int prompt = 0; prompt < job->prompts; prompt++)
        draw_group(run, prompt, settings, &lengths[(long)prompt * settings.group_size]);
    for (int i = 0; i < count; i++)
        run->step_tokens += lengths[i];

    for (int wave = 0; wave < waves; wave++) {
        int from = wave * count / waves;
        add_wave(run, lengths + from, (wave + 1) * count / waves - from);
    }
    add_segment(run, (struct grpo_segment){.passes = count, .host_s = job->score_s});
    add_segment(
        run, (struct grpo_segment){
                 .passes = (double)count / microbatch,
                 .memory_s = job->weights_s,
                 .core_s = microbatch * (PROMPT_TOKENS + run->step_tokens / count) * job->token_s,
                 .host_s = job->launch_s,
             });
}

struct pass_cost {
    double pass_s;
    double power_w; /* of all the GPUs */
};

static struct pass_cost cost_at(const struct grpo_run *run, const struct grpo_segment *segment,
                                int mhz)
{
    struct gpu_draw draw = gpu_model_draw(&gpu_models[A100], mhz);
    double core_s = segment->core_s * GRPO_TOP_MHZ / mhz;
    double pass_s = sqrt(square(segment->memory_s) + square(core_s)) + segment->host_s;
    double working_w = (MEMORY_W * segment->memory_s + draw.switching_w * core_s) / pass_s;

    return (struct pass_cost){pass_s, run->job->gpus * draw.idle_w + (1 + run->drift) * working_w};
}

/* The GPUs alternate within milliseconds, so a power limit acts on each one's mean. */
static struct pass_cost cost_within_limit(struct grpo_run *run, const struct grpo_segment *segment)
{
    int mhz = run->core_mhz ? run->core_mhz : GRPO_TOP_MHZ;
    struct pass_cost cost = cost_at(run, segment, mhz);

    while (cost.power_w > run->job->gpus * run->limit_w && mhz - CLOCK_STEP_MHZ >= GRPO_LOW_MHZ) {
        mhz -= CLOCK_STEP_MHZ;
        cost = cost_at(run, segment, mhz);
        run->capped = true;
    }
    return cost;
}

/* Works until the segment or the reading ends. */
static void work(struct grpo_run *run)
{
    struct grpo_segment *segment = &run->segments[run->at];
    struct pass_cost cost = cost_within_limit(run, segment);
    double left_s = segment->passes * cost.pass_s;
    double seconds = lesser(left_s, GRPO_READING_S - run->reading_s);

    segment->passes -= seconds / cost.pass_s;
    run->at += seconds == left_s;
    run->now_s += seconds;
    run->reading_s += seconds;
    run->energy_j += seconds * cost.power_w;
    run->reading_j += seconds * cost.power_w;
    if (run->at == run->segment_count && run->pause > 0) {
        add_segment(
            run, (struct grpo_segment){.passes = run->pause, .host_s = run->now_s - run->began_s});
        run->pause = 0;
    }
}

bool grpo_read(struct grpo_run *run, double *power_w)
{
    while (run->reading_s < GRPO_READING_S - 1e-9) {
        if (run->at == run->segment_count)
            return false;
        work(run);
    }
    *power_w = run->reading_j / GRPO_READING_S * (1 + SENSOR_NOISE * random_normal(&run->noise));
    run->reading_s = run->reading_j = 0;
    run->drift = DRIFT_KEPT * run->drift +
                 run->job->drift * sqrt(1 - square(DRIFT_KEPT)) * random_normal(&run->noise);
    return true;
}
