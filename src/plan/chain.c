/*
 * A dynamic programme that follows the timeline's rules. A state is one way to arrive at an
 * operation: when, at what cost, and with which change still under way. States that want the same
 * clock are binned by when they would finish the operation, and the best of each bin is kept.
 *
 * No change is asked for until the one before has acted, since the timing of queued changes is too
 * unpredictable to plan on.
 */
#include "plan/chain.h"

#include <math.h>

struct back_link {
    int parent, core_mhz;
};

struct state {
    struct back_link back;
    int first_mhz; /* to which a cyclic chain returns */
    int old_mhz;   /* in force until `acts_s` */
    double acts_s, start_s, cost_j;
    double key; /* the lowest wins its bin */
};

/* An operation under way. */
struct op_progress {
    double now_s, cost_j;
    double left; /* its share that is still to do */
};

/* A state's progress through its operation, as far as that does not depend on the next clock. */
struct entry {
    const struct state *state;
    struct point own;
    struct op_progress begun;
};

/* An extra bin holds the earliest state that only an early rise could still bring in on time. */
static int states_per_op(const struct chain *chain)
{
    return OPTIONS_MAX * (chain->bins + 1);
}

bool chain_create(int longest, int bins, struct arena *arena, struct chain *chain,
                  struct error *error)
{
    chain->bins = bins;
    chain->links = NEW(arena, struct chain_link, longest);
    chain->states[0] = NEW(arena, struct state, states_per_op(chain));
    chain->states[1] = NEW(arena, struct state, states_per_op(chain));
    chain->entries = NEW(arena, struct entry, states_per_op(chain));
    chain->history = NEW(arena, struct back_link, (size_t)longest * states_per_op(chain));
    return !arena->failed || fail_memory(error);
}

static struct point net_point(const struct chain *chain, const struct chain_link *link,
                              int core_mhz)
{
    struct point point = curve_at_clock(link->curve, core_mhz);

    point.energy_j -= chain->pipeline->profile->idle_w * point.time_s;
    point.core_mhz = core_mhz;
    return point;
}

static struct op_progress work_until(struct op_progress at, struct point point, double until_s)
{
    if (until_s <= at.now_s)
        return at;
    double done = lesser((until_s - at.now_s) / point.time_s, at.left);
    return (struct op_progress){at.now_s + done * point.time_s, at.cost_j + done * point.energy_j,
                                at.left - done};
}

static struct op_progress finish(struct op_progress at, struct point point)
{
    return (struct op_progress){at.now_s + at.left * point.time_s,
                                at.cost_j + at.left * point.energy_j, 0};
}

/* Runs a state's operation for as long as the old clock stays in force. */
static struct op_progress begin(const struct chain *chain, const struct chain_link *link,
                                const struct state *state)
{
    struct op_progress at = {state->start_s, state->cost_j, 1};

    return state->acts_s <= at.now_s
               ? at
               : work_until(at, net_point(chain, link, state->old_mhz), state->acts_s);
}

static struct entry enter(const struct chain *chain, const struct chain_link *link,
                          const struct state *state)
{
    return (struct entry){state, net_point(chain, link, state->back.core_mhz),
                          begin(chain, link, state)};
}

static double acts_after_s(const struct chain *chain, int from_mhz, int to_mhz)
{
    return to_mhz > from_mhz ? chain->rise_s : chain->fall_s;
}

/* Ends the operation and changes clock. `next` is this operation's point at the next clock. */
static inline bool leave(const struct chain *chain, const struct entry *entry, struct point next,
                         struct state *after)
{
    struct point own = entry->own;
    struct op_progress end = finish(entry->begun, own);

    *after = *entry->state;
    if (next.core_mhz != own.core_mhz) {
        double into_s =
            handover_within_s(chain->pipeline, own.time_s, next.core_mhz > own.core_mhz);
        double ask_s = lesser(after->start_s + into_s, end.now_s);

        if (ask_s < after->acts_s)
            return false;
        after->old_mhz = own.core_mhz;
        after->acts_s = ask_s + acts_after_s(chain, own.core_mhz, next.core_mhz);
        end = finish(work_until(entry->begun, own, after->acts_s), next);
        end.cost_j += chain->penalty_j;
    }
    after->back.core_mhz = next.core_mhz;
    after->start_s = end.now_s;
    after->cost_j = end.cost_j;
    return true;
}

static int start(const struct chain *chain, struct state *states)
{
    const struct chain_link *link = chain->links;

    for (int i = 0; i < link->option_count; i++) {
        int mhz = link->options_mhz[i];
        int old_mhz = chain->pipeline->cyclic ? mhz : link->curve->points[0].core_mhz;

        states[i] = (struct state){{0, mhz}, mhz, old_mhz, .start_s = link->ready_s};
        if (mhz != old_mhz) {
            states[i].acts_s = first_request_s(chain->pipeline, chain->rank, link->ready_s) +
                               acts_after_s(chain, old_mhz, mhz);
            states[i].cost_j = chain->penalty_j;
        }
    }
    return link->option_count;
}

/* The bins of the states that want one clock for the next operation. */
struct bin_row {
    struct state *bins;
    struct point before, own; /* that clock's points, for this operation and the next */
    double low_s, bins_per_s;
};

static void keep_in_bin(const struct chain *chain, const struct chain_link *link,
                        const struct bin_row *row, struct state *state,
                        struct op_progress projected)
{
    int bin = chain->bins;

    state->key = projected.now_s;
    if (projected.now_s <= link->due_s) {
        bin = (int)clamp((projected.now_s - row->low_s) * row->bins_per_s, 0, bin - 1);
        state->key = projected.cost_j + link->price_w * projected.now_s;
    }
    if (state->key < row->bins[bin].key)
        row->bins[bin] = *state;
}

/* Extends the `count` states of an operation to the next one. Returns how many states that has. */
static int extend(const struct chain *chain, const struct chain_link *link,
                  const struct state *states, int count, struct state *bins)
{
    const struct chain_link *next = link + 1;
    struct entry *entries = chain->entries;
    struct bin_row rows[OPTIONS_MAX];
    double low_s = INFINITY, high_s = 0;
    int slots = next->option_count * (chain->bins + 1), kept = 0;

    for (int i = 0; i < count; i++) {
        entries[i] = enter(chain, link, &states[i]);
        double end_s = lesser(finish(entries[i].begun, entries[i].own).now_s, link->due_s);
        low_s = lesser(low_s, greater(end_s, next->ready_s));
        high_s = greater(high_s, end_s);
    }
    for (int i = 0; i < next->option_count; i++) {
        struct point own = net_point(chain, next, next->options_mhz[i]);
        double range_s = lesser(high_s, next->due_s - own.time_s) - low_s;

        rows[i] = (struct bin_row){&bins[(size_t)i * (chain->bins + 1)],
                                   net_point(chain, link, own.core_mhz), own, low_s + own.time_s,
                                   chain->bins / greater(range_s, 1e-5)};
    }
    for (int i = 0; i < slots; i++)
        bins[i].key = INFINITY;

    for (int parent = 0; parent < count; parent++) {
        const struct entry *entry = &entries[parent];
        struct point kept_on = net_point(chain, next, entry->own.core_mhz);

        for (const struct bin_row *row = rows; row < rows + next->option_count; row++) {
            struct state state;

            if (!leave(chain, entry, row->before, &state) || state.start_s > link->due_s)
                continue;
            state.back.parent = parent;
            state.start_s = greater(state.start_s, next->ready_s);

            struct op_progress at = {state.start_s, state.cost_j, 1};
            at = state.old_mhz == kept_on.core_mhz ? work_until(at, kept_on, state.acts_s)
                                                   : begin(chain, next, &state);
            keep_in_bin(chain, next, row, &state, finish(at, row->own));
        }
    }
    for (int i = 0; i < slots; i++)
        if (isfinite(bins[i].key))
            bins[kept++] = bins[i];
    return kept;
}

/* The whole cost of a chain that ends with `state`, or INFINITY. */
static double total_cost(const struct chain *chain, const struct state *state)
{
    const struct chain_link *first = chain->links, *last = first + chain->count - 1;
    struct entry entry = enter(chain, last, state);
    int next_mhz = chain->pipeline->cyclic        ? state->first_mhz
                   : ends_at_top(chain->pipeline) ? last->curve->points[0].core_mhz
                                                  : state->back.core_mhz;
    struct state after;

    if (!leave(chain, &entry, net_point(chain, last, next_mhz), &after))
        return INFINITY;
    double end_s = after.start_s, cost_j = after.cost_j;

    if (ends_at_top(chain->pipeline))
        end_s += greater(after.acts_s - greater(chain->end_s, end_s), 0) *
                 greater(1 - (double)after.old_mhz / next_mhz, 0);

    /* A change may reach into the next step, but not beyond its first operation. */
    if (chain->pipeline->cyclic) {
        struct point own = net_point(chain, first, next_mhz);

        after.start_s += chain->pipeline->profile->overhead_s + first->ready_s;
        struct op_progress begun = begin(chain, first, &after), end = finish(begun, own);
        if (begun.left == 0)
            return INFINITY;
        end_s += end.now_s - after.start_s - own.time_s;
        cost_j = end.cost_j - own.energy_j;
    }
    return end_s <= last->due_s * (1 + 1e-14) ? cost_j + chain->end_price_w * end_s : INFINITY;
}

/* Sets the operations' durations from their clocks. */
static void replay(const struct chain *chain)
{
    struct chain_link *links = chain->links;
    struct state *state = chain->states[0];

    start(chain, state);
    while (state->back.core_mhz != links->core_mhz)
        state++;
    for (int i = 0; i < chain->count; i++) {
        struct state before = *state;
        before.start_s = greater(before.start_s, links[i].ready_s);
        struct entry entry = enter(chain, &links[i], &before);
        int next_mhz = links[min_int(i + 1, chain->count - 1)].core_mhz;

        leave(chain, &entry, net_point(chain, &links[i], next_mhz), state);
        links[i].op_s = state->start_s - before.start_s;
    }
}

double chain_solve(struct chain *chain, double bound_j)
{
    size_t width = (size_t)states_per_op(chain);
    int count = start(chain, chain->states[0]), last = chain->count - 1, best = -1;

    for (int i = 0; i <= last; i++) {
        const struct state *states = chain->states[i % 2];

        for (int j = 0; j < count; j++)
            chain->history[i * width + j] = states[j].back;
        if (i < last)
            count = extend(chain, &chain->links[i], states, count, chain->states[(i + 1) % 2]);
    }
    for (int j = 0; j < count; j++) {
        double cost_j = total_cost(chain, &chain->states[last % 2][j]);
        if (cost_j < bound_j) {
            bound_j = cost_j;
            best = j;
        }
    }
    if (best < 0)
        return bound_j;
    for (int i = last; i >= 0; i--) {
        chain->links[i].core_mhz = chain->history[i * width + best].core_mhz;
        best = chain->history[i * width + best].parent;
    }
    replay(chain);
    return bound_j;
}
