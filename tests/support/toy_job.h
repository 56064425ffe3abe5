/* Made-up jobs for the planners, and a brute-force planner to check them against. */
#pragma once

#include "support/support.h"

#include "base/random.h"
#include "plan/planner.h"
#include "plan/schedule.h"

struct toy {
    struct graph graph;
    struct profile profile;
    struct pipeline pipeline;
    struct timeline timeline;
};

struct graph toy_graph(int stages, int microbatches, struct arena *arena); /* 1F1B */

/*
 * Makes the rest of a toy whose graph is built: curves with `clocks` points, for passes of 50 ms
 * and more. `roughness` makes them neither convex nor even monotonic, as measured ones are.
 */
void toy_draw_profile(struct toy *toy, int clocks, double roughness, struct random *random,
                      struct arena *arena);

void toy_make_1f1b(struct toy *toy, int stages, int microbatches, int clocks, double roughness,
                   struct random *random, struct arena *arena);

struct cost toy_baseline(const struct toy *toy);
struct cost toy_run(struct toy *toy, const int *core_mhz);
struct plan toy_plan(const struct toy *toy, struct goal goal, struct arena *arena);

/* The cost of every plan that there is. */
struct curve toy_all_plans(struct toy *toy, struct arena *arena);

/* The least energy among `plans` that meets a goal. */
double toy_least_j(const struct toy *toy, const struct curve *plans, struct goal goal);
