/*
 * The planning problem with each operation free to take any point on the lower hull of its curve.
 * That is a linear programme, whose value is a lower bound for every plan.
 *
 * Energy here is net: what an operation uses beyond the idle power that its rank would draw anyway.
 * A step's energy is the net energy of its operations, plus idle power for all ranks throughout.
 */
#pragma once

#include "plan/flow.h"
#include "plan/profile.h"

/* As a share of a step: the relaxation rounds each duration to a picosecond. */
#define RELAXATION_TOLERANCE 2e-10

struct relaxation {
    const struct graph *graph;
    struct profile pareto; /* each curve's Pareto points in net energy, fastest first */
    double time_price_w;
    double shortest_s; /* with every operation at its fastest */

    struct flow_network network;
    int *op_arcs;
    struct segment *segments, *segments_end;
    int64_t shortest, longest; /* in the network's units */
    int64_t least_price;       /* `time_price_w`, as a flow */
    double slowest_j;

    int64_t limit; /* of the last solve, whose result is `least_j` */
    double least_j;
};

static inline const struct curve *pareto_of(const struct relaxation *relaxation, int op)
{
    return profile_curve(&relaxation->pareto, relaxation->graph->ops[op]);
}

/* `time_price_w` is the cost of each second until the last operation ends. */
bool relaxation_create(const struct graph *graph, const struct profile *profile,
                       double time_price_w, struct arena *arena, struct relaxation *relaxation,
                       struct error *error);

/* The least net energy, with time's price, that ends within `limit_s`, or at `shortest_s`. */
double relaxation_solve(struct relaxation *relaxation, double limit_s);

/* When an operation ends in the last solution, and when the step does. */
double relaxation_finish_s(const struct relaxation *relaxation, int op);
double relaxation_end_s(const struct relaxation *relaxation);

/* What the last solution would give for each second less that an operation took. */
double relaxation_price_w(const struct relaxation *relaxation, int op);

/* Copies a solved relaxation, so that the copy can be narrowed. */
bool relaxation_fork(const struct relaxation *relaxation, struct arena *arena,
                     struct relaxation *fork, struct error *error);

/* An operation's duration, if it lies between two corners of its hull; else NAN. */
double relaxation_fractional_s(const struct relaxation *relaxation, int op);

/*
 * Confines a fractional operation to `points`, a part of its Pareto curve, from the next
 * `relaxation_resolve` on. It can still run faster, at a price that only the deadline would pay.
 */
bool relaxation_narrow(struct relaxation *relaxation, int op, struct curve points,
                       struct arena *arena, struct error *error);

/* Keeps an operation from taking over `most_s`, from the next `relaxation_resolve` on. */
bool relaxation_cap(struct relaxation *relaxation, int op, double most_s, struct arena *arena,
                    struct error *error);

void relaxation_resolve(struct relaxation *relaxation);
