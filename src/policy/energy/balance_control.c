/*
 * A scaled step follows the heaviest replica through each interval, and takes out what its size
 * added. So time that a slowed replica cost the others stays in, for the guard to see.
 */
#include "policy/energy/balance_control.h"

#include <math.h>

enum { FIRST_STEPS = 3, ODD_STEPS_MAX = 4, STRAYS_MAX = 6, LOADS_A_STEP = 4 };

#define JUMP 0.06 /* in a pass's time from one step to the next, which is more than noise */

bool balance_control_open(struct balance_control *control, const struct job_model *model,
                          struct replica_balance *balance, struct balance_history *history,
                          struct error *error)
{
    const struct job_setup *job = &model->job;

    *control = (struct balance_control){.model = model, .balance = balance, .history = history};
    control->planner = balance_planner_start(model, &control->sizes);
    balance->varies = false;
    if (!graph_is_loop(job->graph))
        return true;
    control->scaled = NEW(&control->arena, struct step, job->replicas);
    control->latest_s = NEW(&control->arena, double, job->replicas);
    control->parts = step_parts_create(job->graph, &control->arena);
    return size_model_create(job->graph, job->replicas, &control->arena, &control->sizes, error);
}

void balance_control_close(struct balance_control *control)
{
    arena_free(&control->arena);
    arena_free(&control->reference_arena);
}

/* One odd step, such as an epoch's last or a slow first one, does not make a steady job vary. */
static bool work_varies(struct balance_control *control, const struct step *steps)
{
    const struct job_setup *job = &control->model->job;
    bool differs = steps_differ_in_size(job->graph, steps, job->replicas, control->latest_tokens);
    int jumps = 0;

    for (int i = 0; job_can_balance(job) && i < job->replicas; i++) {
        double time_s = steps[i].op_s[graph_last_pass(job->graph)];

        jumps += steps[i].order == control->latest_order &&
                 values_differ(time_s, control->latest_s[i], JUMP);
        control->latest_s[i] = time_s;
    }
    control->latest_tokens = steps->loads->size.tokens;
    control->latest_order = steps->order;
    control->odd_steps =
        max_int(control->odd_steps + (differs || 2 * jumps >= job->replicas ? 1 : -1), 0);
    return (differs && steps->index < FIRST_STEPS) || control->odd_steps == ODD_STEPS_MAX;
}

static bool gather(struct balance_control *control, const struct step *steps, struct error *error)
{
    const struct job_setup *job = &control->model->job;

    for (int i = 0; i < job->replicas; i++)
        if (steps[i].order != ORDER_BASELINE)
            return true;
    if (!size_model_keep_reference(&control->sizes, control->gathered, steps,
                                   &control->reference_arena, error))
        return false;
    if (++control->gathered == REFERENCE_STEPS) {
        size_model_start(&control->sizes, control->sized, false);
        control->by_forward |= job_can_balance(job) && size_model_is_unexplained(&control->sizes);
        if (control->by_forward)
            size_model_start(&control->sizes, control->sized, true);
        control->stage = SCALING;
        control->next = control->sizes.reference;
        control->end = control->next + REFERENCE_STEPS;
    }
    return true;
}

/* Without a guard, time must not be lost where `measure_loss` cannot see it. */
static bool may_balance(const struct balance_control *control)
{
    const struct job_model *model = control->model;

    if (control->stage != SCALING || !job_can_balance(&model->job))
        return false;
    return control->by_forward
               ? model->tuning.phase == SAFE_CLOCK && !waits_anywhere(&control->sizes.waits)
               : tuning_has_plan(&model->tuning);
}

/* A step that lacks the sizes which the others have cannot be scaled, and is left out. */
bool balance_control_observe(struct balance_control *control, const struct step *steps,
                             bool *restarts, struct error *error)
{
    const struct job_model *model = control->model;
    bool by_forward = model->tuning.phase == STOPPED
                          ? control->by_forward
                          : model->tuning.phase == SAFE_CLOCK && job_can_balance(&model->job);

    bool loops = graph_is_loop(model->job.graph),
         sized = loops && steps_have_sizes(model->job.graph, steps, model->job.replicas);

    control->latest_steps = steps;
    control->next = control->end = &control->latest_steps;
    control->strays = control->stage != STEADY && sized != control->sized ? control->strays + 1 : 0;
    *restarts = by_forward != control->by_forward || control->strays == STRAYS_MAX ||
                (control->stage == STEADY && loops && work_varies(control, steps));
    if (*restarts) {
        arena_free(&control->reference_arena);
        control->stage = GATHERING;
        control->by_forward = by_forward;
        control->sized = sized;
        control->gathered = control->strays = 0;
        control->balance->varies = true;
    }
    if (control->strays)
        return true;
    if (control->stage == GATHERING)
        return gather(control, steps, error);
    control->end++;
    if (control->stage == STEADY)
        return true;
    if (may_balance(control) && tuning_find_plan(&model->tuning, steps->order))
        balance_planner_observe(&control->planner, steps);

    bool may_be_capped =
        model->cap.lowered && tuning_has_plan(&model->tuning) && !model->learnt_under_cap;
    size_model_learn(&control->sizes, steps, steps->order == ORDER_BASELINE && !may_be_capped);
    return true;
}

const struct balance_terms *balance_control_direct(const struct balance_control *control,
                                                   struct directive directive)
{
    const struct clock_response *response = &control->planner.terms.response;

    return may_balance(control) && tuning_find_plan(&control->model->tuning, directive.id) &&
                   response->low_mhz < response->top_mhz
               ? &control->planner.terms
               : NULL;
}

/* What the replicas' slowing should have taken off the energy that `size_model_predict` gave. */
static double predict_saved(const struct balance_control *control, const struct step *steps)
{
    const struct size_model *sizes = &control->sizes;
    double saved = 0;

    for (int i = 0; i < sizes->replicas; i++)
        for (int op = 0; op < sizes->graph->count; op++) {
            double slowed = steps[i].loads[op].slowed;
            if (slowed > 0)
                saved += size_model_work_s(sizes, i, op) *
                         (1 - balance_planner_energy_share(&control->planner, slowed) +
                          TYPICAL_IDLE_SHARE * slowed);
        }
    return saved / sizes->replicas;
}

/* The share of the heaviest's work that a replica has, in the interval that holds an operation. */
static double load_at(const struct size_model *sizes, int replica, int op)
{
    double own_s = 0, heaviest_s = 0;

    while (op > 0 && !size_model_ends_interval(sizes, op - 1))
        op--;
    do {
        own_s += size_model_work_s(sizes, replica, op);
        heaviest_s += size_model_work_s(sizes, sizes->heaviest[op], op);
    } while (!size_model_ends_interval(sizes, op++));
    return own_s / heaviest_s;
}

/* Keeps a few loads of the step that was just predicted, for forecasts. */
static void record_loads(struct balance_control *control)
{
    const struct size_model *sizes = &control->sizes;
    double loads[WINDOW_SIZE];

    for (int i = 0; i < LOADS_A_STEP; i++) {
        long turn = control->loads.added;

        window_add(&control->loads,
                   load_at(sizes, (int)(turn % sizes->replicas),
                           (int)(turn / sizes->replicas % (graph_last_pass(sizes->graph) + 1))));
    }
    int count = (int)lesser((double)control->loads.added, WINDOW_SIZE);
    for (int i = 0; i < count; i++)
        loads[i] = control->loads.values[i];
    sort_ascending(loads, count);
    for (int i = 0; i < LOAD_CLASSES; i++)
        control->balance->light_loads[i] = loads[(2 * i + 1) * count / (2 * LOAD_CLASSES)];
    control->balance->light_share = job_can_balance(&control->model->job);
}

static void record_example(const struct balance_control *control, const struct step *steps,
                           double found_s)
{
    const struct size_model *sizes = &control->sizes;
    struct balance_history *history = control->history;
    struct example_step *example = &history->examples[history->steps++ % EXAMPLE_STEPS];

    *example = (struct example_step){.index = steps->index,
                                     .found_s = found_s,
                                     .time_s = steps->ranks->time_s,
                                     .rank_count = min_int(sizes->replicas, EXAMPLE_RANKS)};
    for (int i = 0; i < example->rank_count; i++) {
        struct example_rank *rank = &example->ranks[i];

        for (int op = 0; op <= graph_last_pass(sizes->graph); op++) {
            double work_s = size_model_work_s(sizes, i, op), op_s = size_model_time_s(sizes, i, op);

            rank->found_s += work_s;
            rank->work_s += sizes->waits.ops[op].inside
                                ? lesser(op_s, work_s * (1 + steps[i].loads[op].slowed))
                                : op_s;
        }
        rank->core_mhz = steps[i].ranks->core_mhz;
    }
}

/*
 * Scales the heaviest replica's operations in one interval, and returns a mean replica's work in
 * it. An operation that waits has what is left of the interval, since its own time says little.
 */
static double scale_interval(const struct balance_control *control, const struct step *steps,
                             int first, int end, double *removed_s)
{
    const struct size_model *sizes = &control->sizes;
    struct step_parts parts = control->parts;
    int replica = sizes->heaviest[first];
    double time_s = 0, reference_s = 0, sized_s = 0, heaviest_s = 0, all_s = 0;

    for (int op = first; op < end; op++) {
        time_s += size_model_time_s(sizes, replica, op);
        reference_s += sizes->ops[op].found_s;
        sized_s += sizes->ops[op].found_s * size_model_scale(sizes, steps, replica, op);
        heaviest_s += size_model_work_s(sizes, replica, op);
        for (int i = 0; i < sizes->replicas; i++)
            all_s += size_model_work_s(sizes, i, op);
    }
    double left_s = time_s * reference_s / sized_s;
    for (int op = first; op < end; op++) {
        double op_s = size_model_time_s(sizes, replica, op);

        parts.op_s[op] = sizes->waits.ops[op].inside
                             ? greater(left_s, 0)
                             : op_s / size_model_scale(sizes, steps, replica, op);
        parts.start_s[op] = steps[replica].start_s[op] - *removed_s;
        *removed_s += op_s - parts.op_s[op];
        left_s -= parts.op_s[op];
    }
    return time_s * all_s / (sizes->replicas * heaviest_s);
}

/* The step of a replica that has the reference size, and so waits for no other. */
static struct step scale_step(const struct balance_control *control, const struct step *steps)
{
    const struct size_model *sizes = &control->sizes;
    struct step_parts parts = control->parts;
    struct tally time_s = {0}, core_mhz = {0}, switch_s = {0};
    double removed_s = 0, work_s = 0;
    struct step scaled = *steps;

    for (int first = 0, op = 0; op < sizes->graph->count; op++)
        if (size_model_ends_interval(sizes, op)) {
            work_s += scale_interval(control, steps, first, op + 1, &removed_s);
            first = op + 1;
        }
    if (control->by_forward) { /* so that only a pause makes a step's first pass look long */
        double opening_s = parts.op_s[0] * sizes->ops[1].found_s / parts.op_s[1];

        removed_s += parts.op_s[0] - opening_s;
        parts.op_s[0] = opening_s;
    }
    for (const struct step *step = steps; step < steps + sizes->replicas; step++) {
        tally_add(&time_s, step->ranks->time_s);
        tally_add(&core_mhz, step->ranks->core_mhz);
        tally_add(&switch_s, step->switch_s);
        scaled.order = step->order == scaled.order ? step->order : ORDER_MIXED;
    }
    scaled.scaling.used = (struct cost){time_s.mean, replicas_energy_j(steps, sizes->replicas)};
    scaled.span_s = time_s.mean - removed_s;
    scaled.energy_j = scaled.scaling.used.energy_j / sizes->replicas * scaled.span_s /
                      (work_s + TYPICAL_IDLE_SHARE * (time_s.mean - work_s));
    scaled.switch_s = tally_mean(&switch_s);
    *parts.ranks = (struct rank_step){scaled.span_s, scaled.energy_j, tally_mean(&core_mhz)};
    scaled.op_s = parts.op_s;
    scaled.start_s = parts.start_s;
    scaled.ranks = parts.ranks;
    return scaled;
}

/* A few scaled steps can look quiet by chance, and the model has seen many more passes. */
static double predict_variation(const struct size_model *sizes)
{
    double sum_s = 0, squares = 0;

    for (int op = 0; op < sizes->graph->count; op++) {
        sum_s += sizes->ops[op].found_s;
        squares += op <= graph_last_pass(sizes->graph) ? square(sizes->ops[op].found_s) : 0;
    }
    return sizes->curves.kinds[ANY_BACKWARD].deviation * sqrt(squares) / sum_s;
}

const struct step *balance_control_next(struct balance_control *control)
{
    struct size_model *sizes = &control->sizes;

    if (control->next == control->end) {
        if (may_balance(control))
            balance_planner_update(&control->planner);
        return NULL;
    }
    const struct step *steps = *control->next++;
    if (control->stage == STEADY)
        return steps;

    struct cost found = size_model_predict(sizes, steps), reference = sizes->reference_cost;
    struct step scaled = scale_step(control, steps);
    double saved = predict_saved(control, steps);

    scaled.scaling.weight =
        (struct cost){found.time_s / reference.time_s, found.energy_j / reference.energy_j};
    scaled.scaling.expected = (found.energy_j - saved) / reference.energy_j;
    scaled.scaling.variation = predict_variation(sizes);
    record_loads(control);
    if (!isnan(scaled.switch_s))
        window_add(&control->planner.calls_s, scaled.switch_s);
    if (saved > 0)
        record_example(control, steps, found.time_s);
    for (int i = 0; i < sizes->replicas; i++)
        control->scaled[i] = scaled;
    return control->scaled;
}
