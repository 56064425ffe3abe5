#include "policy/kernels/region_tuner.h"

#include <math.h>

#include "policy/energy/forecast.h"

enum { INTERRUPTIONS_MAX = 3, MISMATCHES_MAX = 30, SETS_DROPPED_MAX = 3 };

#define LEAST_GAIN 0.001 /* of the baseline's energy */

void region_tuner_open(struct region_tuner *regions, const struct job_model *model,
                       struct region_state *state, struct region_history *history)
{
    *regions = (struct region_tuner){.model = model, .state = state, .history = history};
    *state = (struct region_state){.stage = REGIONS_WAITING, .schedules = &regions->set};
}

void region_tuner_close(struct region_tuner *regions)
{
    kernel_profiler_close(&regions->profiler);
    *regions->state = (struct region_state){0};
}

bool region_tuner_stop(struct region_tuner *regions)
{
    const struct tuning *tuning = &regions->model->tuning;
    bool in_use = regions->state->stage == REGIONS_IN_USE;

    regions->state->stage = REGIONS_OFF;
    return in_use && regions->profiles_learnt == tuning->profiles_learnt && tuning_has_plan(tuning);
}

static void give_up(struct region_tuner *regions, const char *reason)
{
    regions->state->stage = REGIONS_OFF;
    TEXT_COPY(regions->history->stop_reason, reason);
}

void region_tuner_set_capped(struct region_tuner *regions, bool capped)
{
    regions->capped = capped;
    if (!capped || regions->state->stage != REGIONS_TIMING)
        return;
    regions->state->stage = REGIONS_WAITING;
    if (++regions->interruptions == INTERRUPTIONS_MAX)
        give_up(regions, "a power cap kept interrupting their timing");
}

bool region_tuner_gave(const struct region_tuner *regions, int order)
{
    return kernel_profiler_find_probe(&regions->profiler, order) >= 0;
}

bool region_tuner_observe(struct region_tuner *regions, const struct step *steps,
                          struct region_stats stats)
{
    regions->memory_switch_s = stats.memory_switch_s;
    for (int i = 0; i < regions->model->job.replicas; i++)
        if (region_tuner_gave(regions, steps[i].order)) {
            kernel_profiler_take_step(&regions->profiler, steps);
            return true;
        }
    regions->history->scheduled += stats.scheduled;
    regions->history->mismatched += stats.mismatched;
    if (stats.scheduled)
        regions->mismatches =
            max_int(regions->mismatches + (2 * stats.mismatched > stats.scheduled ? 1 : -1), 0);
    return false;
}

bool region_tuner_take_timing(struct region_tuner *regions, const struct timing *timing,
                              struct error *error)
{
    return kernel_profiler_take_timing(&regions->profiler, timing, error);
}

static bool start_timing(struct region_tuner *regions, struct error *error)
{
    regions->state->stage = REGIONS_TIMING;
    regions->profiles_learnt = regions->model->tuning.profiles_learnt;
    regions->set = (struct schedule_set){0};
    regions->mismatches = 0;
    kernel_profiler_close(&regions->profiler);
    return kernel_profiler_open(&regions->profiler, regions->model, error);
}

static bool is_activity_probe_due(const struct kernel_profiler *profiler, long step)
{

    return isnan(profiler->activity_switch_s) && profiler->probe == REST_PROBE &&
           profiler->ordered && step >= profiler->probes[REST_PROBE].first_step;
}

static bool finish_timing(struct region_tuner *regions, struct error *error)
{
    const struct job_setup *job = &regions->model->job;
    struct region_history *history = regions->history;
    struct schedule_set *set = &regions->set;
    bool with_memory = regions->memory_switch_s > 0;

    if (!schedule_set_open(set, &regions->profiler, with_memory, error) ||
        !activity_probe_apply(set, error))
        return false;
    if (regions->profiler.probes[MEMORY_PROBE].steps && !with_memory)
        warn(job->warnings, "the memory clock could not be locked, so only the core's changes");
    *history = (struct region_history){.switch_s = kernel_profiler_switch_s(&regions->profiler),
                                       .scheduled = history->scheduled,
                                       .mismatched = history->mismatched};
    for (int i = 0; i < set->count; i++)
        history->launches += set->passes[i].model.count;
    regions->state->times_measured += history->launches > 0;
    if (history->launches == 0)
        give_up(regions, "no pass was seen to repeat its kernels on the marked stream");
    else if (isnan(history->switch_s) && isnan(job->switch_s))
        give_up(regions, "no clock change was seen to act within a pass");
    return true;
}

bool region_tuner_advance(struct region_tuner *regions, long step, enum region_change *change,
                          struct error *error)
{
    const struct tuning *tuning = &regions->model->tuning;
    struct kernel_profiler *profiler = &regions->profiler;
    struct region_state *state = regions->state;

    *change = NO_REGION_CHANGE;
    if (state->stage == REGIONS_TIMING && is_activity_probe_due(profiler, step))
        return activity_probe_prepare(
            profiler, fmax(kernel_profiler_switch_s(profiler), tuning->pipeline.switch_s), error);
    if (state->stage == REGIONS_TIMING && kernel_profiler_is_over(profiler, step))
        state->stage = REGIONS_TIMED;
    if (state->stage == REGIONS_OFF || state->stage == REGIONS_TIMING || tuning->phase != PLANNED)
        return true;
    if (regions->profiles_learnt != tuning->profiles_learnt)
        state->stage = REGIONS_WAITING;
    if (state->stage == REGIONS_WAITING)
        return regions->capped || start_timing(regions, error);
    if (state->stage == REGIONS_TIMED) {
        *change = KERNELS_TIMED;
        return finish_timing(regions, error);
    }
    /* The job may have other kernels that take so nearly as long that its steps look the same. */
    if (regions->mismatches >= MISMATCHES_MAX) {
        *change = KERNELS_CHANGED;
        state->stage = REGIONS_WAITING;
        if (++regions->sets_dropped == SETS_DROPPED_MAX)
            give_up(regions, "the job's kernels keep changing");
    }
    return true;
}

bool region_tuner_price(const struct region_tuner *regions, struct arena *arena,
                        struct profile *priced, struct error *error)
{
    if (!profile_copy(&regions->model->tuning.profile, arena, priced, error))
        return false;
    schedule_set_price(&regions->set, priced, regions->state->stage == REGIONS_IN_USE);
    return true;
}

/* Both savings are predicted at the same speed, and with the switch time that was just seen. */
bool region_tuner_build(struct region_tuner *regions, struct error *error)
{
    SCRATCH(scratch);
    const struct job_model *model = regions->model;
    struct region_history *history = regions->history;
    double core_s = model->tuning.pipeline.switch_s, slowdown = model->job.slowdown;
    struct switch_times switch_times = {core_s, greater(regions->memory_switch_s, core_s)};
    struct profile priced;

    if (!schedule_set_build(&regions->set, switch_times, error))
        return false;
    regions->state->stage = REGIONS_IN_USE;
    if (!region_tuner_price(regions, &scratch, &priced, error))
        return false;
    history->coarse_saving = forecast_slowdown(model, &model->tuning.profile, slowdown).saving;
    history->saving = forecast_slowdown(model, &priced, slowdown).saving;
    if (history->saving < history->coarse_saving + LEAST_GAIN) {
        history->saving = history->coarse_saving;
        give_up(regions, "they would not beat one clock for each pass");
    }
    return true;
}

static int count_requests(const struct region_tuner *regions, struct directive directive)
{
    const struct graph *graph = regions->model->job.graph;
    int changes = 0;

    for (int op = 0; directive.id && op < graph->count; op++) {
        const struct region_schedule *schedule =
            schedule_set_find(&regions->set, graph->ops[op], directive.core_mhz[op]);
        changes += schedule ? schedule->request_count + 1 : 0;
    }
    return changes;
}

void region_tuner_count_changes(struct region_tuner *regions)
{
    const struct tuning *tuning = &regions->model->tuning;

    regions->history->changes =
        max_int(count_requests(regions, tuning->clock_plan.directive),
                count_requests(regions, tuning->dither.clock_plan.directive));
}

struct timing_step region_tuner_direct(struct region_tuner *regions, long step)
{
    struct timing_step timing = {0};

    if (regions->state->stage == REGIONS_TIMING)
        timing.probe = kernel_profiler_direct(&regions->profiler, step, &timing.timed);
    return timing;
}

static const struct timed_pass *find_pass(const struct kernel_profiler *profiler, int op)
{
    return &profiler->passes[pass_number(profiler->graph->ops[op])];
}

bool region_tuner_times(const struct region_tuner *regions, struct timing_step step, int op)
{
    return step.timed && find_pass(&regions->profiler, op)->op == op;
}

/* The probes that learn a profile have clocks too, but only plans have handovers. */
const struct region_schedule *region_tuner_find_schedule(const struct region_tuner *regions,
                                                         struct timing_step step,
                                                         struct directive directive, int op)
{
    const struct kernel_profiler *profiler = &regions->profiler;

    if (step.probe == &profiler->probes[SWITCH_PROBE] && region_tuner_times(regions, step, op))
        return find_pass(profiler, op)->rise;
    if (step.probe == &profiler->probes[ACTIVITY_PROBE])
        return find_pass(profiler, op)->selective;
    if (regions->state->stage != REGIONS_IN_USE || !directive.handover_s)
        return NULL;
    return schedule_set_find(&regions->set, profiler->graph->ops[op], directive.core_mhz[op]);
}
