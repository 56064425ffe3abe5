#include "policy/budget/live_job.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

#include "base/text.h"

#define SILENT_ITERATIONS 3
#define SETTLE_S 0.15
#define FRESH_ENOUGH_S 0.5

void live_job_open(struct live_job *job)
{
    memset(job, 0, sizeof *job);
    job->leases.grant_w = INFINITY;
}

void live_job_set_leases(struct live_job *job, struct lease_state leases)
{
    job->leases = leases;
    job->trial.spoiled |= leases.away;
}

void live_job_warn(struct live_job *job, const char *subject, const char *text)
{
    struct decision *decision = &job->decision;

    if (decision->warning_count == DECISION_WARNINGS_MAX)
        return;
    decision->warnings[decision->warning_count].subject = subject;
    TEXT_COPY(decision->warnings[decision->warning_count].text, text);
    decision->warning_count++;
}

void work_done_add(struct work_done *sum, struct work_done more)
{
    sum->iterations += more.iterations;
    sum->seconds += more.seconds;
    sum->tokens += more.tokens;
    sum->energy_j += more.energy_j;
    sum->energy_s += more.energy_s;
}

/* Returns whether the mark ends an iteration. The first of a better kind starts a new segment. */
static bool add_mark(struct iterations *iterations, enum iteration_kind kind, double at_s,
                     struct job_totals now, struct work_done *iteration)
{
    struct job_totals before = iterations->mark;
    bool continues = kind == iterations->kind;
    bool metered = now.gaps == before.gaps && !isnan(now.used_j - before.used_j);
    double tokens = kind == BATCH_MARKS ? iterations->tokens : iterations->first_tokens;

    *iteration = (struct work_done){
        .iterations = 1,
        .seconds = greater(at_s - iterations->marked_s, 0),
        .tokens = tokens - iterations->marked_tokens,
        .energy_j = metered ? now.used_j - before.used_j : 0,
        .energy_s = metered ? now.now_s - before.now_s : 0,
    };
    if (continues)
        work_done_add(&iterations->all, *iteration);
    else
        iterations->all = (struct work_done){0};
    iterations->segment += !continues;
    iterations->newest_at_mark = iterations->newest;
    iterations->kind = kind;
    iterations->mark = now;
    iterations->marked_s = at_s;
    iterations->marked_tokens = tokens;
    return continues;
}

/* Whether a new process is counting, and the first has long been silent. */
static bool has_restarted(const struct iterations *iterations, int process, double at_s)
{
    return iterations->kind == TOKEN_MARKS && process > iterations->newest_at_mark &&
           (at_s - iterations->marked_s) * iterations->all.iterations >
               SILENT_ITERATIONS * iterations->all.seconds;
}

/* Returns whether the count is the first process's, and so is a mark. */
static bool count_tokens(struct iterations *iterations, const struct event *event, double at_s)
{
    if (has_restarted(iterations, event->source, at_s))
        *iterations = (struct iterations){.segment = iterations->segment};
    iterations->newest = max_int(iterations->newest, event->source);
    iterations->tokens += event->work.in[REAL_TOKENS];
    if (!iterations->first_counter)
        iterations->first_counter = event->source;
    if (event->source != iterations->first_counter)
        return false;
    iterations->first_tokens += event->work.in[REAL_TOKENS];
    return true;
}

const char *live_job_unit(const struct live_job *job)
{
    if (job->iterations.tokens > 0)
        return "tokens";
    return job->iterations.kind == BATCH_MARKS ? "batches" : "steps";
}

static double count_in_units(const struct iterations *iterations, struct work_done work)
{
    if (iterations->tokens == 0)
        return work.iterations;
    if (iterations->kind == BATCH_MARKS)
        return work.tokens;
    return work.tokens * iterations->tokens / iterations->first_tokens;
}

struct work_rates live_job_rates(const struct live_job *job, struct work_done work)
{
    double per_s = work.seconds > 0 ? count_in_units(&job->iterations, work) / work.seconds : NAN;
    double power_w = work.energy_j > 0 ? work.energy_j / work.energy_s : NAN;

    return (struct work_rates){work.seconds, per_s, per_s / power_w, power_w};
}

static void clear_trial(struct live_trial *trial)
{
    memset(trial, 0, offsetof(struct live_trial, power_w));
}

static void add_reading(struct live_trial *trial, double power_w)
{
    trial->spoiled |= isnan(power_w);
    trial->stride = max_int(trial->stride, 1);
    if (trial->readings == TRIAL_READINGS) {
        trial->readings /= 2;
        trial->stride *= 2;
        for (int i = 0; i < trial->readings; i++)
            trial->power_w[i] = trial->power_w[i + i];
    }
    if (trial->seen++ % trial->stride == 0)
        trial->power_w[trial->readings++] = power_w;
}

struct job_sample live_job_read(struct live_job *job, struct job_power power)
{
    struct gpu_settings settings = job->gpu_settings;
    bool lowered = settings.limit_w && settings.limit_w < job->leases.range.found_limit_w;
    bool locked = settings.core_mhz && job->leases.range.top_mhz && !power.above_lock;
    struct job_sample sample = {
        .power = power,
        .seconds = job->read_s > 0 ? power.now_s - job->read_s : LIVE_JOB_PERIOD_S,
        .throttled = locked || (lowered && power.capped),
    };

    job->now_s = job->read_s = power.now_s;
    job->fresh = !isnan(power.power_w) && greater(power.age_s, sample.seconds) < FRESH_ENOUGH_S;
    job->trial.throttled |= sample.throttled;
    add_reading(&job->trial, power.power_w);
    return sample;
}

/* Returns whether an iteration has ended and belongs to the trial, which otherwise starts again. */
static bool mark_trial(struct live_job *job, enum iteration_kind kind, double at_s,
                       struct job_totals totals, struct work_done *iteration)
{
    if (kind < job->iterations.kind)
        return false;
    bool counts = add_mark(&job->iterations, kind, at_s, totals, iteration) &&
                  at_s - iteration->seconds >= job->settled_s;

    if (counts)
        work_done_add(&job->trial.work, *iteration);
    else
        clear_trial(&job->trial);
    return counts;
}

bool live_job_event(struct live_job *job, const struct event *event, double at_s,
                    struct job_totals totals, struct work_done *iteration)
{
    job->now_s = totals.now_s;
    if (event->kind == EVENT_STEP)
        return mark_trial(job, STEP_MARKS, at_s, totals, iteration);
    return event->work.in[REAL_TOKENS] > 0 && count_tokens(&job->iterations, event, at_s) &&
           mark_trial(job, TOKEN_MARKS, at_s, totals, iteration);
}

/* A job that has restarted counts its batches from 1 again. */
enum batch_start live_job_batch(struct live_job *job, const struct batch_call *call,
                                struct job_totals totals, struct work_done *iteration)
{
    job->now_s = totals.now_s;
    if (call->number <= job->batch && (call->number > 1 || job->batch == 1))
        return BATCH_REPEATED;
    job->batch = call->number;
    return mark_trial(job, BATCH_MARKS, job->now_s, totals, iteration) ? BATCH_ENDED_ITERATION
                                                                       : BATCH_BEGUN;
}

struct batch_shape live_job_steerable(struct live_job *job, const struct batch_call *call)
{
    if (!call->served || job->knows_server)
        return call->own;
    live_job_warn(job, "batches are not steered",
                  "a server generates them, and its power is unknown until its GPUs are named "
                  "(add --gpus 2,3 with the numbers that nvidia-smi shows)");
    return (struct batch_shape){0};
}

/* A batch waits for its settings, so nothing of it has run under the old ones. */
void live_job_restart_trial(struct live_job *job)
{
    clear_trial(&job->trial);
    job->settled_s = job->iterations.kind == BATCH_MARKS ? 0 : job->now_s + SETTLE_S;
}

const struct turn *live_job_finish_turn(struct live_job *job, enum lever_kind lever, double setting)
{
    const struct live_trial *trial = &job->trial;
    struct decision *decision = &job->decision;
    struct error unused;

    decision->lever = lever;
    decision->turn = (struct turn){
        .setting = setting,
        .seconds = trial->work.seconds,
        .tokens = count_in_units(&job->iterations, trial->work),
        .power_w = trial->power_w,
        .readings = trial->readings,
        .throttled = trial->throttled,
    };
    decision->has_turn = !trial->spoiled && turn_check(&decision->turn, &unused);
    return decision->has_turn ? &decision->turn : NULL;
}
