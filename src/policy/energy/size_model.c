/*
 * Waiting is told from work without any mark, so it does not matter which framework waits or how.
 * Replicas with different amounts of work can only end an operation together if they have waited in
 * it. Its time is then the heaviest replica's, and only that one is a sample of the work.
 */
#include "policy/energy/size_model.h"

#include <math.h>
#include <string.h>

enum {
    LEVEL_STEPS = 8,
    SAMPLED_REPLICAS = 16, /* in a step, so that a large job's samples span several */
    EARLY_STEPS = 64,      /* each of which is fitted */
    FIT_EVERY = 8,
};

#define LEAST_SPREAD 0.02 /* of the replicas' work, for a step to show where they wait */
#define TOGETHER 0.45     /* of that spread */

bool size_model_create(const struct graph *graph, int replicas, struct arena *arena,
                       struct size_model *model, struct error *error)
{
    *model = (struct size_model){
        .graph = graph,
        .replicas = replicas,
        .ops = NEW(arena, struct op_model, graph->count),
        .fit = NEW(arena, struct size_fit, 1),
        .work_s = NEW(arena, double, (size_t)replicas *(size_t)graph->count),
        .heaviest = NEW(arena, int, graph->count),
    };
    return !arena->failed || fail_memory(error);
}

bool size_model_ends_interval(const struct size_model *model, int op)
{
    const struct graph *graph = model->graph;

    return model->ops[op].waits || op + 1 == graph->count || graph->ops[op].pass == OPTIMIZER ||
           graph->ops[op + 1].pass == OPTIMIZER;
}

static double scale_of(const struct size_model *model, const struct step *step, int op)
{
    return size_scale(&model->curves, model->graph->ops[op], step->loads[op].size);
}

/* The forward pass of a backward pass's microbatch, if that shows its work; otherwise -1. */
static int find_forward(const struct size_model *model, int op)
{
    struct op backward = model->graph->ops[op];
    int forward = graph_find(model->graph, (struct op){0, FORWARD, backward.microbatch});
    bool follows = backward.pass != FORWARD && backward.pass != OPTIMIZER && forward >= 0;

    return follows && !model->ops[forward].waits ? forward : -1;
}

/* How much longer than its size explains a forward pass would have taken on the GPU as found. */
static double surprise_of(const struct size_model *model, const struct step *step, int op)
{
    double found_s = step->loads[op].found_s > 0 ? step->loads[op].found_s : step->op_s[op];

    return found_s / (model->ops[op].found_s * scale_of(model, step, op));
}

static double predict_op(const struct size_model *model, const struct step *step, int op)
{
    double work_s = model->ops[op].found_s * scale_of(model, step, op);

    if (!model->timed)
        return work_s;
    if (model->graph->ops[op].pass == FORWARD && !model->ops[op].waits)
        return work_s * surprise_of(model, step, op);

    int forward = find_forward(model, op);
    return forward < 0 ? work_s
                       : work_s * pow(surprise_of(model, step, forward), model->curves.carry_over);
}

/* Returns how long the interval of these operations takes, and adds up all replicas' work in it. */
static double predict_interval(struct size_model *model, const struct step *steps, int first,
                               int end, double *all_s)
{
    double longest_s = -1;
    int heaviest = 0;

    for (int i = 0; i < model->replicas; i++) {
        double *work_s = &model->work_s[i * model->graph->count], sum_s = 0;

        for (int op = first; op < end; op++)
            sum_s += work_s[op] = predict_op(model, &steps[i], op);
        *all_s += sum_s;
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

    for (int first = 0, op = 0; op < model->graph->count; op++)
        if (size_model_ends_interval(model, op)) {
            time_s += predict_interval(model, steps, first, op + 1, &all_s);
            first = op + 1;
        }
    double work_s = all_s / model->replicas;
    return (struct cost){time_s, work_s + TYPICAL_IDLE_SHARE * (time_s - work_s)};
}

static bool any_slowed(const struct size_model *model, const struct step *steps)
{
    for (int i = 0; i < model->replicas; i++)
        for (int op = 0; op < model->graph->count; op++)
            if (steps[i].loads[op].slowed > 0)
                return true;
    return false;
}

/* The relative deviation of the replicas' work in an operation: by its sizes, or else its times. */
static double spread_of(const struct size_model *model, const struct step *steps, int op)
{
    struct tally work = {0};

    for (int i = 0; i < model->replicas; i++)
        tally_add(&work, model->timed ? steps[i].op_s[op] : steps[i].loads[op].size.tokens);
    return fmax(tally_deviation(&work) / work.mean, 0);
}

static void find_waits(struct size_model *model, const struct step *steps)
{
    double widest = 0;

    for (int op = 0; model->timed && op < model->graph->count; op++)
        if (model->graph->ops[op].pass != OPTIMIZER)
            widest = greater(widest, spread_of(model, steps, op));
    for (int op = 0; op < model->graph->count; op++) {
        struct op_model *of_op = &model->ops[op];
        double spread = model->timed ? widest : spread_of(model, steps, op);
        struct tally ends_s = {0}, times_s = {0};

        if (spread < LEAST_SPREAD || model->graph->ops[op].pass == OPTIMIZER)
            continue;
        for (int i = 0; i < model->replicas; i++) {
            tally_add(&ends_s, steps[i].start_s[op] + steps[i].op_s[op]);
            tally_add(&times_s, steps[i].op_s[op]);
        }
        window_add(&of_op->spreads, fmax(tally_deviation(&ends_s) / (spread * times_s.mean), 0));
        of_op->waits = window_median(&of_op->spreads, WINDOW_SIZE) < TOGETHER;
    }
}

static void add_sample(struct size_model *model, const struct step *step, int op,
                       bool heaviest_only)
{
    struct op_model *of_op = &model->ops[op];
    int forward = find_forward(model, op);
    struct size_sample sample = {step->loads[op].size, step->op_s[op],
                                 forward < 0 ? 0 : step->op_s[forward]};

    if (step->loads[op].slowed > 0 || (forward >= 0 && step->loads[forward].slowed > 0) ||
        !(sample.time_s > 0) || (sample.size.tokens > 0) != (model->curves.origin.tokens > 0))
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
        if (model->graph->ops[op].pass == OPTIMIZER || (slowed && model->ops[op].waits))
            continue;
        if (slowed || model->ops[op].waits) {
            add_sample(model, &steps[model->heaviest[op]], op, slowed);
            continue;
        }
        for (int i = 0; i < sampled; i++)
            add_sample(model, &steps[(steps->index * sampled + i) % model->replicas], op, false);
    }
}

static void add_levels(struct size_model *model, const struct step *steps)
{
    double rest_s = steps->ranks->time_s;

    for (int op = 0; op < model->graph->count; op++) {
        const struct step *step = &steps[model->heaviest[op]];
        struct op_model *of_op = &model->ops[op];

        window_add(&of_op->times_s, step->op_s[op] / scale_of(model, step, op));
        rest_s -= step->op_s[op];
    }
    window_add(&model->rests_s, rest_s);
}

static void set_levels(struct size_model *model)
{
    for (struct op_model *of_op = model->ops; of_op < model->ops + model->graph->count; of_op++)
        of_op->found_s = greater(window_tally(&of_op->times_s, LEVEL_STEPS).mean, 1e-7);
}

/* However the curves change, the reference steps keep their scale, so old steps compare with new.
 */
static void fit_curves(struct size_model *model)
{
    struct tally scales[SIZE_KINDS] = {{0}};

    size_fit_solve(model->fit, &model->curves);
    for (int i = 0; i < REFERENCE_STEPS; i++) {
        size_model_predict(model, model->reference[i]);
        for (int op = 0; op < model->graph->count; op++)
            if (model->graph->ops[op].pass != OPTIMIZER)
                tally_add(&scales[size_kind_of(model->graph->ops[op])],
                          scale_of(model, &model->reference[i][model->heaviest[op]], op));
    }
    for (int kind = 0; kind < SIZE_KINDS; kind++)
        model->curves.kinds[kind].offset += scales[kind].count ? log(scales[kind].mean) : 0;
}

static void cost_reference(struct size_model *model)
{
    model->reference_cost = (struct cost){0};
    for (int i = 0; i < REFERENCE_STEPS; i++) {
        struct cost cost = size_model_predict(model, model->reference[i]);

        model->reference_cost.time_s += cost.time_s / REFERENCE_STEPS;
        model->reference_cost.energy_j += cost.energy_j / REFERENCE_STEPS;
    }
}

static struct batch_size find_origin(const struct size_model *model)
{
    struct tally tokens = {0}, sequences = {0};

    for (int i = 0; i < REFERENCE_STEPS; i++)
        for (int replica = 0; replica < model->replicas; replica++) {
            struct batch_size size = model->reference[i][replica].loads->size;

            tally_add(&tokens, size.tokens > 0 ? size.tokens : NAN);
            tally_add(&sequences, size.sequences > 0 ? size.sequences : NAN);
        }
    return (struct batch_size){tokens.mean, sequences.mean};
}

/* Any one replica's times are near enough to tell which is the heaviest in an interval. */
void size_model_start(struct size_model *model, bool timed)
{
    const struct step *const *reference = model->reference;

    model->timed = timed;
    model->curves = (struct size_curves){.origin = find_origin(model)};
    model->rests_s.added = model->learnt = 0;
    memset(model->fit, 0, sizeof *model->fit);
    for (int op = 0; op < model->graph->count; op++)
        model->ops[op] =
            (struct op_model){.found_s = greater(reference[REFERENCE_STEPS - 1]->op_s[op], 1e-7)};
    size_fit_solve(model->fit, &model->curves);

    for (int i = 0; i < REFERENCE_STEPS; i++)
        find_waits(model, reference[i]);
    for (int i = 0; i < REFERENCE_STEPS; i++) {
        size_model_predict(model, reference[i]);
        add_samples(model, reference[i], false);
    }
    fit_curves(model);
    for (int i = 0; i < REFERENCE_STEPS; i++) {
        size_model_predict(model, reference[i]);
        add_levels(model, reference[i]);
    }
    set_levels(model);
    cost_reference(model);
}

void size_model_learn(struct size_model *model, const struct step *steps)
{
    bool slowed = any_slowed(model, steps), as_found = steps->order == ORDER_BASELINE;
    bool fits = ++model->learnt < EARLY_STEPS || model->learnt % FIT_EVERY == 0;

    if (!slowed)
        find_waits(model, steps);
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
