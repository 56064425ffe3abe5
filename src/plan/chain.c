/*
 * A dynamic programme that follows the timeline's rules. A label is one way to arrive at an
 * operation: when, at what cost, and with which change still under way. Labels that want the same
 * clock are binned by when they would finish the operation, and the best of each bin goes on.
 *
 * No change is asked for until the one before has acted. Changes that queue up land wherever chance
 * puts them, and a plan cannot rest on that.
 */
#include "plan/chain.h"

#include <math.h>

struct step_back {
    int parent, core_mhz;
};

struct label {
    struct step_back back;
    int first_mhz; /* to which a cyclic chain returns */
    int old_mhz;   /* in force until `acts_s` */
    double acts_s, start_s, cost_j;
    double score; /* within its bin */
};

/* An operation under way. */
struct progress {
    double now_s, cost_j;
    double left; /* its share that is still to do */
};

/* A label on its way through its operation, as far as that is the same whatever follows. */
struct passage {
    const struct label *label;
    struct point own;
    struct progress begun;
};

/* One bin more holds the soonest label that only an early rise could still bring in on time. */
static int labels_per_link(const struct chain *chain)
{
    return OFFERS_MAX * (chain->bins + 1);
}

bool chain_create(int longest, int bins, struct arena *arena, struct chain *chain,
                  struct error *error)
{
    chain->bins = bins;
    chain->links = NEW(arena, struct chain_link, longest);
    chain->labels[0] = NEW(arena, struct label, labels_per_link(chain));
    chain->labels[1] = NEW(arena, struct label, labels_per_link(chain));
    chain->passages = NEW(arena, struct passage, labels_per_link(chain));
    chain->trail = NEW(arena, struct step_back, (size_t)longest * labels_per_link(chain));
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

static struct progress work_until(struct progress at, struct point point, double until_s)
{
    if (until_s <= at.now_s)
        return at;
    double done = lesser((until_s - at.now_s) / point.time_s, at.left);
    return (struct progress){at.now_s + done * point.time_s, at.cost_j + done * point.energy_j,
                             at.left - done};
}

static struct progress finish(struct progress at, struct point point)
{
    return (struct progress){at.now_s + at.left * point.time_s,
                             at.cost_j + at.left * point.energy_j, 0};
}

/* Runs a label's operation for as long as the old clock stays in force. */
static struct progress begin(const struct chain *chain, const struct chain_link *link,
                             const struct label *label)
{
    struct progress at = {label->start_s, label->cost_j, 1};

    return label->acts_s <= at.now_s
               ? at
               : work_until(at, net_point(chain, link, label->old_mhz), label->acts_s);
}

static struct passage enter(const struct chain *chain, const struct chain_link *link,
                            const struct label *label)
{
    return (struct passage){label, net_point(chain, link, label->back.core_mhz),
                            begin(chain, link, label)};
}

static double acts_after_s(const struct chain *chain, int from_mhz, int to_mhz)
{
    return to_mhz > from_mhz ? chain->rise_s : chain->fall_s;
}

/* Ends the operation and hands over to the clock of `next`, which is this operation's point. */
static inline bool leave(const struct chain *chain, const struct passage *passage,
                         struct point next, struct label *after)
{
    struct point own = passage->own;
    struct progress end = finish(passage->begun, own);

    *after = *passage->label;
    if (next.core_mhz != own.core_mhz) {
        double into_s =
            handover_within_s(chain->pipeline, own.time_s, next.core_mhz > own.core_mhz);
        double ask_s = lesser(after->start_s + into_s, end.now_s);

        if (ask_s < after->acts_s)
            return false;
        after->old_mhz = own.core_mhz;
        after->acts_s = ask_s + acts_after_s(chain, own.core_mhz, next.core_mhz);
        end = finish(work_until(passage->begun, own, after->acts_s), next);
        end.cost_j += chain->toll_j;
    }
    after->back.core_mhz = next.core_mhz;
    after->start_s = end.now_s;
    after->cost_j = end.cost_j;
    return true;
}

static int start(const struct chain *chain, struct label *labels)
{
    const struct chain_link *link = chain->links;

    for (int i = 0; i < link->offer_count; i++) {
        int mhz = link->offers_mhz[i];
        int old_mhz = chain->pipeline->cyclic ? mhz : link->curve->points[0].core_mhz;

        labels[i] = (struct label){{0, mhz}, mhz, old_mhz, .start_s = link->ready_s};
        if (mhz != old_mhz) {
            labels[i].acts_s = acts_after_s(chain, old_mhz, mhz);
            labels[i].cost_j = chain->toll_j;
        }
    }
    return link->offer_count;
}

/* The bins of the labels that want one clock for the next operation. */
struct shelf {
    struct label *bins;
    struct point before, own; /* that clock's, for this operation and the next */
    double low_s, bins_per_s;
};

static void shelve(const struct chain *chain, const struct chain_link *link,
                   const struct shelf *shelf, struct label *label, struct progress outlook)
{
    int bin = chain->bins;

    label->score = outlook.now_s;
    if (outlook.now_s <= link->due_s) {
        bin = (int)clamp((outlook.now_s - shelf->low_s) * shelf->bins_per_s, 0, bin - 1);
        label->score = outlook.cost_j + link->price_w * outlook.now_s;
    }
    if (label->score < shelf->bins[bin].score)
        shelf->bins[bin] = *label;
}

/* Takes the `count` labels of a link on to the next one. Returns how many labels that has. */
static int extend(const struct chain *chain, const struct chain_link *link,
                  const struct label *labels, int count, struct label *bins)
{
    const struct chain_link *next = link + 1;
    struct passage *passages = chain->passages;
    struct shelf shelves[OFFERS_MAX];
    double low_s = INFINITY, high_s = 0;
    int slots = next->offer_count * (chain->bins + 1), kept = 0;

    for (int i = 0; i < count; i++) {
        passages[i] = enter(chain, link, &labels[i]);
        double end_s = lesser(finish(passages[i].begun, passages[i].own).now_s, link->due_s);
        low_s = lesser(low_s, greater(end_s, next->ready_s));
        high_s = greater(high_s, end_s);
    }
    for (int i = 0; i < next->offer_count; i++) {
        struct point own = net_point(chain, next, next->offers_mhz[i]);
        double range_s = lesser(high_s, next->due_s - own.time_s) - low_s;

        shelves[i] = (struct shelf){&bins[(size_t)i * (chain->bins + 1)],
                                    net_point(chain, link, own.core_mhz), own, low_s + own.time_s,
                                    chain->bins / greater(range_s, 1e-5)};
    }
    for (int i = 0; i < slots; i++)
        bins[i].score = INFINITY;

    for (int parent = 0; parent < count; parent++) {
        const struct passage *passage = &passages[parent];
        struct point kept_on = net_point(chain, next, passage->own.core_mhz);

        for (const struct shelf *shelf = shelves; shelf < shelves + next->offer_count; shelf++) {
            struct label label;

            if (!leave(chain, passage, shelf->before, &label) || label.start_s > link->due_s)
                continue;
            label.back.parent = parent;
            label.start_s = greater(label.start_s, next->ready_s);

            struct progress at = {label.start_s, label.cost_j, 1};
            at = label.old_mhz == kept_on.core_mhz ? work_until(at, kept_on, label.acts_s)
                                                   : begin(chain, next, &label);
            shelve(chain, next, shelf, &label, finish(at, shelf->own));
        }
    }
    for (int i = 0; i < slots; i++)
        if (isfinite(bins[i].score))
            bins[kept++] = bins[i];
    return kept;
}

/* The whole cost of a chain that ends with `label`, or INFINITY. */
static double conclude(const struct chain *chain, const struct label *label)
{
    const struct chain_link *first = chain->links, *last = first + chain->count - 1;
    struct passage passage = enter(chain, last, label);
    int next_mhz = chain->pipeline->cyclic ? label->first_mhz : label->back.core_mhz;
    struct label after;

    if (!leave(chain, &passage, net_point(chain, last, next_mhz), &after))
        return INFINITY;
    double end_s = after.start_s, cost_j = after.cost_j;

    /* A change may reach into the next step, but not beyond its first operation. */
    if (chain->pipeline->cyclic) {
        struct point own = net_point(chain, first, next_mhz);

        after.start_s += chain->pipeline->profile->overhead_s + first->ready_s;
        struct progress begun = begin(chain, first, &after), end = finish(begun, own);
        if (begun.left == 0)
            return INFINITY;
        end_s += end.now_s - after.start_s - own.time_s;
        cost_j = end.cost_j - own.energy_j;
    }
    return end_s <= last->due_s * (1 + 1e-14) ? cost_j + chain->end_price_w * end_s : INFINITY;
}

/* Sets the links' durations from their clocks. */
static void replay(const struct chain *chain)
{
    struct chain_link *links = chain->links;
    struct label *label = chain->labels[0];

    start(chain, label);
    while (label->back.core_mhz != links->core_mhz)
        label++;
    for (int i = 0; i < chain->count; i++) {
        struct label before = *label;
        before.start_s = greater(before.start_s, links[i].ready_s);
        struct passage passage = enter(chain, &links[i], &before);
        int next_mhz = links[min_int(i + 1, chain->count - 1)].core_mhz;

        leave(chain, &passage, net_point(chain, &links[i], next_mhz), label);
        links[i].op_s = label->start_s - before.start_s;
    }
}

double chain_solve(struct chain *chain, double rival_j)
{
    size_t width = (size_t)labels_per_link(chain);
    int count = start(chain, chain->labels[0]), last = chain->count - 1, best = -1;

    for (int i = 0; i <= last; i++) {
        const struct label *labels = chain->labels[i % 2];

        for (int j = 0; j < count; j++)
            chain->trail[i * width + j] = labels[j].back;
        if (i < last)
            count = extend(chain, &chain->links[i], labels, count, chain->labels[(i + 1) % 2]);
    }
    for (int j = 0; j < count; j++) {
        double cost_j = conclude(chain, &chain->labels[last % 2][j]);
        if (cost_j < rival_j) {
            rival_j = cost_j;
            best = j;
        }
    }
    if (best < 0)
        return rival_j;
    for (int i = last; i >= 0; i--) {
        chain->links[i].core_mhz = chain->trail[i * width + best].core_mhz;
        best = chain->trail[i * width + best].parent;
    }
    replay(chain);
    return rival_j;
}
