#include "policy/energy/size_model.h"

#include <math.h>
#include <string.h>

#include "policy/energy/learning.h"

enum {
    LEVEL_STEPS = 8,
    START_ROUNDS = 3,
    SAMPLED_REPLICAS = 16, /* in a step, so that a large job's samples span several */
    EARLY_STEPS = 64,      /* each of which is fitted */
    FIT_EVERY = 8,
};

#define LEAST_JUMP 0.03 /* in a replica's load, for it to count as a change */
#define LOAD_ERRORS 3   /* by which a load must differ from 1 to be believed */
#define JUMP_DEVIATIONS 4

bool size_model_create(const struct graph *graph, int replicas, struct arena *arena,
                       struct size_model *model, struct error *error)
{
    *model = (struct size_model){
        .graph = graph,
        .replicas = replicas,
        .waits = {graph, replicas, .ops = NEW(arena, struct op_waits, graph->count)},
        .ops = NEW(arena, struct op_model, graph->count),
        .of_replicas = NEW(arena, struct replica_model, replicas),
        .reference_sizes = NEW(arena, struct batch_size, REFERENCE_STEPS * graph->count),
        .scratch = NEW(arena, double, 2 * replicas),
        .fit = NEW(arena, struct size_fit, 1),
        .work_s = NEW(arena, double, (size_t)replicas *(size_t)graph->count),
        .time_s = NEW(arena, double, (size_t)replicas *(size_t)graph->count),
        .heaviest = NEW(arena, int, graph->count),
    };
    return !arena->failed || fail_memory(error);
}

bool size_model_ends_interval(const struct size_model *model, int op)
{
    const struct graph *graph = model->graph;

    return waits_at(&model->waits, op) || op + 1 == graph->count ||
           graph->ops[op].pass == OPTIMIZER || graph->ops[op + 1].pass == OPTIMIZER;
}

static double scale_of(const struct size_model *model, const struct step *step, int op)
{
    return size_scale(&model->curves, model->graph->ops[op], step->loads[op].size);
}

double size_model_scale(const struct size_model *model, const struct step *steps, int replica,
                        int op)
{
    double load = model->graph->ops[op].pass == OPTIMIZER ? 1 : model->of_replicas[replica].load;

    return load * scale_of(model, &steps[replica], op);
}

/* The forward pass of a backward pass's microbatch, if that shows its work; otherwise -1. */
static int find_forward(const struct size_model *model, int op)
{
    struct op backward = model->graph->ops[op];
    int forward = graph_find(model->graph, (struct op){0, FORWARD, backward.microbatch});
    bool follows = backward.pass != FORWARD && backward.pass != OPTIMIZER && forward >= 0;

    return follows && !model->waits.ops[forward].inside ? forward : -1;
}

/* How much longer than its size explains a forward pass would have taken on the GPU as found. */
static double surprise_of(const struct size_model *model, const struct step *steps, int replica,
                          int op)
{
    const struct step *step = &steps[replica];
    double found_s = step->loads[op].found_s > 0 ? step->loads[op].found_s
                                                 : size_model_time_s(model, replica, op);

    return found_s / (model->ops[op].found_s * scale_of(model, step, op));
}

static double predict_op(const struct size_model *model, const struct step *steps, int replica,
                         int op)
{
    double work_s = model->ops[op].found_s * size_model_scale(model, steps, replica, op);

    if (!model->waits.by_forward)
        return work_s;
    if (model->graph->ops[op].pass == FORWARD && !model->waits.ops[op].inside)
        return work_s * surprise_of(model, steps, replica, op);

    int forward = find_forward(model, op);
    return forward < 0 ? work_s
                       : work_s * pow(surprise_of(model, steps, replica, forward),
                                      model->curves.carry_over);
}

/*
 * Returns how long the interval of these operations takes, and adds up all replicas' work in it, by
 * its activity.
 */
static double predict_interval(struct size_model *model, const struct step *steps, int first,
                               int end, double *all_s)
{
    double longest_s = -1;
    int heaviest = 0;

    for (int i = 0; i < model->replicas; i++) {
        double *work_s = &model->work_s[(long)i * model->graph->count], sum_s = 0;

        for (int op = first; op < end; op++)
            sum_s += work_s[op] = predict_op(model, steps, i, op);
        *all_s += sum_s * pass_activity(model->graph->ops[first].pass);
        heaviest = sum_s > longest_s ? i : heaviest;
        longest_s = greater(longest_s, sum_s);
    }
    for (int op = first; op < end; op++)
        model->heaviest[op] = heaviest;
    return longest_s;
}

struct cost size_model_predict(struct size_model *model, const struct step *steps)
{
    double time_s = window_tally(&model->rests_s, LEVEL_STEPS).mean, all_s = 0;

    waits_align(&model->waits, steps, model->time_s);
    for (int first = 0, op = 0; op < model->graph->count; op++)
        if (size_model_ends_interval(model, op)) {
            time_s += predict_interval(model, steps, first, op + 1, &all_s);
            first = op + 1;
        }
    return (struct cost){time_s, TYPICAL_IDLE_SHARE * time_s +
                                     (1 - TYPICAL_IDLE_SHARE) * all_s / model->replicas};
}

static bool any_slowed(const struct size_model *model, const struct step *steps)
{
    for (int i = 0; i < model->replicas; i++)
        for (int op = 0; op < model->graph->count; op++)
            if (steps[i].loads[op].slowed > 0)
                return true;
    return false;
}

/* A straggler's load jumps, and two steps that agree on that replace all earlier ones. */
static void add_load(struct replica_model *replica, double load, double deviation)
{
    double jump = 1 + greater(LEAST_JUMP, JUMP_DEVIATIONS * deviation), before = replica->latest;

    replica->latest = load;
    if (before > 0 && (lesser(load, before) > replica->load * jump ||
                       greater(load, before) < replica->load / jump)) {
        replica->loads.added = 0;
        window_add(&replica->loads, before);
    }
    window_add(&replica->loads, load);

    struct tally loads = window_tally(&replica->loads, WINDOW_SIZE);
    bool is_clear = fabs(loads.mean - 1) > LOAD_ERRORS * deviation / sqrt((double)loads.count);
    replica->load = is_clear ? loads.mean : 1;
}

/*
 * Loads are compared within a step, so that what slows all replicas is left for the tuner to see.
 */
static void add_loads(struct size_model *model, const struct step *steps)
{
    const struct size_curves *curves = &model->curves;
    double *loads = model->scratch, *sorted = loads + model->replicas;

    waits_align(&model->waits, steps, model->time_s);
    for (int i = 0; i < model->replicas; i++) {
        double found_s = 0, predicted_s = 0;

        for (int op = 0; op < model->graph->count; op++)
            if (model->graph->ops[op].pass == BACKWARD && !model->waits.ops[op].inside) {
                found_s += size_model_time_s(model, i, op);
                predicted_s += model->ops[op].found_s * scale_of(model, &steps[i], op);
            }
        if (model->waits.by_forward || !(found_s > 0))
            return;
        sorted[i] = loads[i] = found_s / predicted_s;
    }
    sort_ascending(sorted, model->replicas);
    for (int i = 0; i < model->replicas; i++)
        add_load(&model->of_replicas[i], loads[i] / sorted[(model->replicas - 1) / 2],
                 hypot(curves->kinds[ANY_BACKWARD].deviation,
                       curves->carry_over * curves->kinds[FIRST_FORWARD].deviation));
}

/*
 * The replica that shows an operation's work. Waiting only adds time, so it is the one that took
 * least.
 */
static int find_unhindered(const struct size_model *model, const struct step *steps, int op)
{
    double least_s = INFINITY;
    int found = model->heaviest[op];

    for (int i = 0; model->waits.ops[op].inside && i < model->replicas; i++) {
        double time_s = size_model_time_s(model, i, op) / size_model_scale(model, steps, i, op);

        found = time_s < least_s ? i : found;
        least_s = lesser(least_s, time_s);
    }
    return found;
}

static void add_sample(struct size_model *model, const struct step *steps, int replica, int op,
                       bool heaviest_only)
{
    const struct step *step = &steps[replica];
    double load = model->of_replicas[replica].load;
    struct op_model *of_op = &model->ops[op];
    int forward = find_forward(model, op);
    struct size_sample sample = {step->loads[op].size, size_model_time_s(model, replica, op) / load,
                                 forward < 0 ? 0
                                             : size_model_time_s(model, replica, forward) / load};

    if (step->loads[op].slowed > 0 || (forward >= 0 && step->loads[forward].slowed > 0) ||
        !(sample.time_s > 0))
        return;
    if (of_op->latest.time_s > 0 && of_op->latest_order == step->order)
        size_fit_add(model->fit, model->curves.origin, model->graph->ops[op], heaviest_only,
                     of_op->latest, sample);
    of_op->latest = sample;
    of_op->latest_order = step->order;
}

/* Where light replicas were slowed, even the heaviest may have waited for one of them. */
static void add_samples(struct size_model *model, const struct step *steps, bool slowed)
{
    int sampled = slowed ? model->replicas : min_int(model->replicas, SAMPLED_REPLICAS);

    for (int op = 0; op < model->graph->count; op++) {
        if (model->graph->ops[op].pass == OPTIMIZER || (slowed && model->waits.ops[op].inside))
            continue;
        if (slowed || model->waits.ops[op].inside) {
            add_sample(model, steps, find_unhindered(model, steps, op), op, slowed);
            continue;
        }
        for (int i = 0; i < sampled; i++)
            add_sample(model, steps, (int)((steps->index * sampled + i) % model->replicas), op,
                       false);
    }
}

static void add_levels(struct size_model *model, const struct step *steps)
{
    double rest_s = steps->ranks->time_s;

    for (int op = 0; op < model->graph->count; op++) {
        int replica = find_unhindered(model, steps, op);

        window_add(&model->ops[op].times_s, size_model_time_s(model, replica, op) /
                                                size_model_scale(model, steps, replica, op));
        rest_s -= size_model_time_s(model, model->heaviest[op], op);
    }
    window_add(&model->rests_s, rest_s);
}

static void set_levels(struct size_model *model)
{
    for (struct op_model *of_op = model->ops; of_op < model->ops + model->graph->count; of_op++)
        of_op->found_s = greater(window_tally(&of_op->times_s, LEVEL_STEPS).mean, 1e-7);
}

/*
 * However the curves change, the reference steps keep their scale, so old steps compare with new.
 */
static void fit_curves(struct size_model *model)
{
    struct tally scales[SIZE_KINDS] = {{0}};

    size_fit_solve(model->fit, &model->curves);
    for (int i = 0; i < REFERENCE_STEPS * model->graph->count; i++) {
        struct op op = model->graph->ops[i % model->graph->count];

        if (op.pass != OPTIMIZER)
            tally_add(&scales[size_kind_of(op)],
                      size_scale(&model->curves, op, model->reference_sizes[i]));
    }
    for (int kind = 0; kind < SIZE_KINDS; kind++)
        model->curves.kinds[kind].offset += scales[kind].count ? log(scales[kind].mean) : 0;
}

static void swap_loads(struct size_model *model)
{
    for (struct replica_model *each = model->of_replicas;
         each < model->of_replicas + model->replicas; each++) {
        double load = each->load;

        each->load = each->reference_load;
        each->reference_load = load;
    }
}

static void cost_reference(struct size_model *model)
{
    swap_loads(model);
    model->reference_cost = (struct cost){0};
    for (int i = 0; i < REFERENCE_STEPS; i++) {
        struct cost cost = size_model_predict(model, model->reference[i]);

        model->reference_cost.time_s += cost.time_s / REFERENCE_STEPS;
        model->reference_cost.energy_j += cost.energy_j / REFERENCE_STEPS;
    }
    swap_loads(model);
}

static struct batch_size find_origin(const struct size_model *model)
{
    struct tally tokens = {0}, sequences = {0};

    for (int i = 0; i < REFERENCE_STEPS; i++)
        for (int replica = 0; replica < model->replicas; replica++) {
            struct batch_size size = model->reference[i][replica].loads->size;

            tally_add(&tokens, size.tokens);
            tally_add(&sequences, size.sequences > 0 ? size.sequences : NAN);
        }
    return (struct batch_size){tokens.mean, sequences.mean};
}

/* Learns the reference steps afresh, from what the last round made of them. */
static void learn_reference(struct size_model *model)
{
    const struct step *const *reference = model->reference;
    int count = model->graph->count;

    memset(model->fit, 0, sizeof *model->fit);
    model->rests_s.added = 0;
    for (int op = 0; op < count; op++) {
        model->ops[op].latest.time_s = 0;
        model->ops[op].times_s.added = 0;
    }
    for (int i = 0; i < model->replicas; i++)
        model->of_replicas[i] = (struct replica_model){.load = model->of_replicas[i].load};

    for (int i = 0; i < REFERENCE_STEPS; i++) {
        size_model_predict(model, reference[i]);
        add_samples(model, reference[i], false);
        for (int op = 0; op < count; op++)
            model->reference_sizes[i * count + op] =
                reference[i][model->heaviest[op]].loads[op].size;
    }
    fit_curves(model);
    for (int i = 0; i < REFERENCE_STEPS; i++)
        add_loads(model, reference[i]);
    for (int i = 0; i < REFERENCE_STEPS; i++) {
        size_model_predict(model, reference[i]);
        add_levels(model, reference[i]);
    }
    set_levels(model);
}

bool size_model_keep_reference(struct size_model *model, int index, const struct step *steps,
                               struct arena *arena, struct error *error)
{
    struct step *copies = NEW(arena, struct step, model->replicas);

    for (int i = 0; copies && i < model->replicas; i++)
        copies[i] = step_clone(model->graph, &steps[i], arena);
    if (arena->failed)
        return fail_memory(error);
    model->reference[index] = copies;
    return true;
}

/*
 * The curves, the loads and who was heaviest each depend on the others, so it takes a few rounds.
 */
void size_model_start(struct size_model *model, bool sized, bool by_forward)
{
    model->waits.by_forward = by_forward;
    memset(model->waits.ops, 0, (size_t)model->graph->count * sizeof *model->waits.ops);
    model->curves = size_curves_assume(sized ? find_origin(model) : (struct batch_size){0});
    model->learnt = 0;
    for (int op = 0; op < model->graph->count; op++)
        model->ops[op] = (struct op_model){.found_s = greater(model->reference[0]->op_s[op], 1e-7)};
    for (int i = 0; i < model->replicas; i++)
        model->of_replicas[i].load = 1;
    for (int i = 0; i < REFERENCE_STEPS; i++)
        waits_learn(&model->waits, model->reference[i]);
    for (int round = 0; round < START_ROUNDS; round++)
        learn_reference(model);
    for (int i = 0; i < model->replicas; i++)
        model->of_replicas[i].reference_load = model->of_replicas[i].load;
    cost_reference(model);
}

bool size_model_is_unexplained(const struct size_model *model)
{
    return model->curves.kinds[FIRST_FORWARD].deviation * model->curves.carry_over > MOST_VARIATION;
}

void size_model_learn(struct size_model *model, const struct step *steps, bool as_found)
{
    bool slowed = any_slowed(model, steps);
    long learnt = ++model->learnt;
    bool fits = learnt < EARLY_STEPS || learnt % FIT_EVERY == 0;

    if (!slowed) {
        waits_learn(&model->waits, steps);
        add_loads(model, steps);
    }
    size_model_predict(model, steps);
    add_samples(model, steps, slowed);
    if (as_found) {
        add_levels(model, steps);
        set_levels(model);
    }
    if (fits)
        fit_curves(model);
    if (fits || as_found)
        cost_reference(model);
}
