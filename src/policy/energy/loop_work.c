/*
 * A wait between two passes is measured. One inside a pass is inferred (waits.h): the replica that
 * took least for its amount of work did not wait, and shows what the others' amounts take.
 */
#include "policy/energy/loop_work.h"

#include <math.h>

#include "policy/energy/learning.h"

enum { LEAST_DIFFERING = 2 }; /* reference steps, since one may be an epoch's short last one */

bool loop_work_create(const struct graph *graph, int replicas, bool partial, struct arena *arena,
                      struct loop_work *loop, struct error *error)
{
    *loop = (struct loop_work){
        .partial = partial,
        .work_s = NEW(arena, double, (size_t)replicas *(size_t)graph->count),
        .wait_s = NEW(arena, double, replicas),
    };
    return size_model_create(graph, replicas, arena, &loop->sizes, error);
}

static bool differs_in_size(const struct size_model *sizes, const struct step *steps)
{
    return steps_differ_in_size(sizes->graph, steps, sizes->replicas,
                                sizes->reference[0]->loads->size.tokens);
}

bool loop_work_accepts(const struct loop_work *loop, const struct step *steps)
{
    const struct size_model *sizes = &loop->sizes;

    if (loop->gathered && steps_have_sizes(sizes->graph, steps, sizes->replicas) != loop->sized)
        return false;
    return loop->gathered < REFERENCE_STEPS || loop->varies || !differs_in_size(sizes, steps);
}

/* Whether each replica's own time changes by more than noise over the reference steps. */
static bool times_vary(const struct size_model *sizes)
{
    double squares = 0;

    for (int replica = 0; replica < sizes->replicas; replica++) {
        struct tally time_s = {0};

        for (int i = 0; i < REFERENCE_STEPS; i++)
            tally_add(&time_s, sizes->reference[i][replica].op_s[graph_last_pass(sizes->graph)]);
        squares += square(tally_deviation(&time_s) / time_s.mean);
    }
    return sqrt(squares / sizes->replicas) > MOST_VARIATION;
}

/* Replicas elsewhere make any pass that waits for them look unexplained, so its size still counts.
 */
static void learn_reference(struct loop_work *loop)
{
    struct size_model *sizes = &loop->sizes;
    int differing = 0;

    for (int i = 0; i < REFERENCE_STEPS; i++)
        differing += differs_in_size(sizes, sizes->reference[i]);
    loop->varies = loop->sized && differing >= LEAST_DIFFERING;
    size_model_start(sizes, loop->sized, false);
    loop->unexplained = (loop->varies || times_vary(sizes)) && size_model_is_unexplained(sizes);
    if (!loop->varies || (loop->unexplained && !(loop->partial && waits_anywhere(&sizes->waits))))
        size_model_start(sizes, loop->sized, true);
    loop->next = sizes->reference;
    loop->end = loop->next + REFERENCE_STEPS;
}

static bool gather(struct loop_work *loop, const struct step *steps, struct arena *arena,
                   struct error *error)
{
    struct size_model *sizes = &loop->sizes;

    if (!size_model_keep_reference(sizes, loop->gathered, steps, arena, error))
        return false;
    loop->sized = steps_have_sizes(sizes->graph, steps, sizes->replicas);
    if (++loop->gathered == REFERENCE_STEPS)
        learn_reference(loop);
    return true;
}

bool loop_work_add(struct loop_work *loop, const struct step *steps, struct arena *arena,
                   struct error *error)
{
    if (loop->gathered < REFERENCE_STEPS)
        return gather(loop, steps, arena, error);
    if (loop->varies || loop->unexplained)
        size_model_learn(&loop->sizes, steps, steps->order == ORDER_BASELINE);
    else
        waits_learn(&loop->sizes.waits, steps);
    loop->latest_steps = steps;
    loop->next = &loop->latest_steps;
    loop->end = loop->next + 1;
    return true;
}

/* What an operation's work grows with: its size, or else the time of its microbatch's other pass.
 */
static double amount_of(const struct size_model *sizes, const struct step *steps, int replica,
                        int op)
{
    int other = sizes->graph->ops[op].pass == FORWARD ? op + 1 : op - 1;

    if (!sizes->waits.by_forward)
        return size_model_scale(sizes, steps, replica, op) * (1 + steps[replica].loads[op].slowed);
    if (other < 0 || other > graph_last_pass(sizes->graph) || sizes->waits.ops[other].inside)
        return 1;
    return size_model_time_s(sizes, replica, other);
}

/*
 * Time beyond the usual for that work, as when input comes late, is every replica's own. Without
 * sizes, all that is usual is that a forward pass takes no longer than its backward one.
 */
static void divide_inside(struct loop_work *loop, const struct step *steps, int op)
{
    const struct size_model *sizes = &loop->sizes;
    double rate = INFINITY, amount = 0, usual = sizes->ops[op].found_s;

    if (sizes->waits.by_forward)
        usual = sizes->graph->ops[op].pass == FORWARD ? 1 : INFINITY;
    for (int i = 0; i < sizes->replicas; i++) {
        double own = amount_of(sizes, steps, i, op);

        if (size_model_time_s(sizes, i, op) / own < rate) {
            rate = size_model_time_s(sizes, i, op) / own;
            amount = own;
        }
    }
    for (int i = 0; i < sizes->replicas; i++)
        loop->work_s[i * sizes->graph->count + op] =
            fmin(rate * amount - lesser(rate, usual) * (amount - amount_of(sizes, steps, i, op)),
                 size_model_time_s(sizes, i, op));
}

static double end_of(const struct step *step, int op)
{
    return step->start_s[op] + step->op_s[op];
}

/* From an operation's end until the next pass starts; or after the last, until the optimizer ends.
 */
static double gap_after_s(const struct graph *graph, const struct step *step, int op)
{
    if (op < graph_last_pass(graph))
        return step->start_s[op + 1] - end_of(step, op);
    return (op + 1 < graph->count ? end_of(step, op + 1) : step->ranks->time_s) - end_of(step, op);
}

/*
 * A replica waits in a gap only if its own is longer than the shortest, and only until the last
 * replica has got there. Returns the shortest.
 */
static double add_gap(struct loop_work *loop, const struct step *steps, int op)
{
    const struct size_model *sizes = &loop->sizes;
    double least_s = NAN, last_end_s = 0;

    for (int i = 0; i < sizes->replicas; i++) {
        least_s = fmin(least_s, gap_after_s(sizes->graph, &steps[i], op));
        last_end_s = fmax(last_end_s, end_of(&steps[i], op));
    }
    for (int i = 0; i < sizes->replicas; i++)
        loop->wait_s[i] += fmax(fmin(gap_after_s(sizes->graph, &steps[i], op) - least_s,
                                     last_end_s - end_of(&steps[i], op)),
                                0);
    return least_s;
}

/* In some recent step the last replica of all was one of these, and waited for nobody. */
static void close_step(struct loop_work *loop, const struct step *steps)
{
    const struct graph *graph = loop->sizes.graph;
    int last = graph_last_pass(graph);
    double closing_s = add_gap(loop, steps, last);

    window_add(&loop->closings_s, closing_s);
    loop->outside_s =
        loop->partial ? fmax(closing_s - window_least(&loop->closings_s, WINDOW_SIZE), 0) : 0;
    for (int i = 0; i < loop->sizes.replicas; i++) {
        loop->wait_s[i] = fmax(loop->wait_s[i], 0) + loop->outside_s;
        if (last + 1 < graph->count)
            loop->work_s[i * graph->count + last + 1] =
                fmin(steps[i].op_s[last + 1], closing_s - loop->outside_s);
    }
}

const struct step *loop_work_next(struct loop_work *loop)
{
    struct size_model *sizes = &loop->sizes;
    int last = graph_last_pass(sizes->graph);

    if (loop->next == loop->end)
        return NULL;

    const struct step *steps = *loop->next++;
    size_model_predict(sizes, steps);
    for (int i = 0; i < sizes->replicas; i++)
        loop->wait_s[i] = 0;
    for (int op = 0; op <= last; op++) {
        for (int i = 0; i < sizes->replicas; i++)
            loop->work_s[i * sizes->graph->count + op] = size_model_time_s(sizes, i, op);
        if (sizes->waits.ops[op].inside)
            divide_inside(loop, steps, op);
        for (int i = 0; i < sizes->replicas; i++)
            loop->wait_s[i] += steps[i].op_s[op] - loop_work_s(loop, i, op);
        if (op < last)
            add_gap(loop, steps, op);
    }
    close_step(loop, steps);
    return steps;
}
